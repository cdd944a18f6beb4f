// Package analyze turns the history of an input, and the outcomes of replaying
// it, into a [Report].
//
// # Selection
//
// A selection narrows only the report. Rules and replay see everything, so a cause outside the selection still counts.
// Under --ns, a fault without a namespace, such as an outage or a lossy path, is left out only for clients whose work
// all lies elsewhere.
//
// # Reading a report
//
// docs/json.md names the fields. A latency leaves out time spent in an awaited hello or getMore, and its percentiles
// are within 1%. per_second is over all the selected time, but for reconnect-churn, where it is over the time that the
// churn lasted.
//
// A query or write has its work, which includes the getMores of its cursors and leaves out streams and the calls whose
// reply the input lacks.
//
//   - repeats, paced: the calls that came within two of another of the shape, and those that kept a timer's pace.
//   - logged, simulated: by the server's log, and on the bundled server: the statements whose plan is known, the scans
//     among them, and the documents examined.
//
// In the views of a collection:
//
//   - documents: a count, or null if unknown. An observed one is the latest count of the whole collection, made at that
//     time, plus the writes acknowledged since.
//   - overdue: the documents past their TTL, or null. Observed ones are those of ttl-not-expiring; simulated ones wait
//     for the TTL monitor's next pass.
//
// schema is what the collection had while it was in use, for compare. A drop leaves it as it was, and a collection that
// was made several times has the indexes of each time. The report of an unsharded replay has only this part of a
// collection.
//
//   - used: whether an application did more than list, empty or drop the collection.
//   - start: mid-life if the input may lack what the clients sent as they started; otherwise existing if it shows a
//     document or an index older than itself, or else empty.
//
// A schema holds no value from a validator or a partial filter, but for a validator's numeric bounds. parts,
// conditions, traits, id, values and digest are 32-bit digests without a key, so that they stay the same in redacted
// reports. A right guess at a value or a field name can be checked against them.
package analyze
