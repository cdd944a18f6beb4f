// Package compare says what changed between two runs, given their reports. It
// compares rates and matches clients by application, so runs of different
// length, on other addresses and ports, compare fairly.
//
// # Findings and errors
//
// A finding is worse at a higher rate or severity, but lost indexes, stuck members and stalled streams are compared by
// count. A finding is inconclusive if its rule could not be checked on the other side. Errors that a healthy run meets
// by chance, such as WriteConflict, count only by their rate. So do the duplicate keys and refused documents that added
// operations meet on a collection that the run made, as new tests would. The errors of a drop or create that had
// nothing to do never count.
//
// # Indexes and validators
//
// An index is what it finds, keeps unique and expires. A shorter TTL passes, and a key that is unique only over more
// fields is weaker. A change to a validator that cannot be ranked, such as another pattern, is a regression.
//
// A run's schema is what its collections had while in use, so a drop at the end hides nothing. Something is lost if a
// reply shows that, or if the later run is seen from its start and leaves out what the earlier one declared at its
// start. Otherwise it is listed as not judged. Moving the creation of an index out of the recorded run therefore reads
// as a loss, and so does renaming its field.
//
// # Made-up names
//
// A database or collection whose name only one run has is matched with its counterpart: by the name without its made-up
// parts, such as test_*, or by the same collections and fields. The databases of single tests or workers count as one.
// Other names that both runs have stay apart.
//
// # Two replays
//
// A shape that got different answers in two saved replays of one capture is a regression, also if both differ from the
// recording. So is one with more replies that differ from the recording. A shape that now matches the recording
// throughout is fixed, and one whose replies cannot be compared is inconclusive.
//
// Two replays do not repeat a race, so a reply that one could have changed proves no difference. Neither does a read of
// a collection with a TTL, or of a written one under --shard or --order connection. Computed doubles count to nine
// figures. --redact replaces the digests, since a count could be guessed from one, and only replies that matched the
// recording can then be compared.
//
// # Latency
//
// A shape is slower if its median rose at least --latency-ratio times (2) and by --latency-floor (0.5 ms), and the
// 99.9% confidence intervals of the two medians do not overlap. The 10th percentile must also have risen by the ratio,
// or the new median be that many times the old 95th percentile. The 95th percentile counts by itself at 5 times the
// ratio and 100 times the floor, because one pause of a machine delays many requests together. A replay's latency is
// the one that it measured on its target.
//
// A busy machine slows all shapes, so these tests are made again after the slowdown of the other reads, or other
// writes, is taken out. A shape that fails them only then is inconclusive. So is one with fewer than 11 samples on a
// side, and one that may have waited for a shape that does more work. There is no verdict if no shape has enough
// samples, or if all are 5 times slower together. Between two replays, the ratio is enough for that. The rule
// latency-spike also fails a comparison only with --fail-on-latency.
//
// # Older reports and shards
//
// A report of the first release still works as a side. It is judged by calls, by the first batch of each reply, and by
// the indexes that it had at its end. A finding of a rule that it lacked counts as new. The result says what it is too
// old for.
//
// A directory of reports is one run if it holds each shard of one capture once. Counts add up, and latency histograms
// merge exactly. The report of a single shard can be compared too, with a warning.
package compare
