// Package render writes results for people and programs: as terminal tables,
// JSON, Markdown and HTML.
//
// Each kind of result is laid out once, as a page of headings, paragraphs and
// tables, and each format draws any page. Text is escaped where it is drawn, so
// a layout cannot let captured text through as markup.
//
// # The short report
//
// The parts shrink until a report without a fault fits 25 lines, and any other 120. Markdown has the same content.
//
//   - explanations: One for each rule, causes before their effects: what happened, the ids or the error text of the
//     first case if there is room, the fix, and the decode command that shows it. The line "Also" gives the rule's
//     other findings. An info finding, and a warning whose cause is explained, get only their summary.
//   - What happened: Changes, elections, restarts and the faults' turning points, in time order. A long story keeps
//     each rule's worst finding and what came just before it.
//   - Errors: By name, command and client, with the count and the first time. Left out are the servers' own traffic and
//     what a driver keeps to itself: errors of hello, killCursors, endSessions, abortTransaction and the tools'
//     atlasVersion, and of a cursor that its client killed.
//   - Costliest query shapes: By total time, without drivers' housekeeping and replication.
//
// # HTML
//
// HTML begins as the short report does. It goes on with charts of all the traffic and of up to 12 servers, and then has
// all that --full prints. On TLS without keys, the charts count each turn from request to reply as an operation, so
// their latency includes the wait of an awaited hello or getMore.
package render
