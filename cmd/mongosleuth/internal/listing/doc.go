// Package listing picks operations out of a stream of events and writes them
// as rows: a table, CSV or JSON.
//
// To know every map before its first key is listed, --redact reads the input twice when it shows bodies. A pipe is kept
// in a private temporary file for that, and is listed once it ends, or on Ctrl-C.
//
// # Cuts
//
// A cut has the original addresses, times, opcodes and compression, with frames numbered anew. TLS that stayed closed
// is left out. A message that was cut short cannot be blanked safely, so it becomes a gap. Beside the selected
// operations, a cut carries:
//
//   - the first hello and the first login of each connection, so that clients keep their names, and a second login is
//     known as one.
//   - the request that began a stream of replies, so that a monitor's later replies stay readable.
//   - the latest hello of each connection that is open at --since, so that pools and the roles of servers are known.
//   - the requests in flight at --since, the statements of open transactions, and the commands that opened open
//     cursors, if they meet the other filters, so that operations that span the edge are whole. These hold documents
//     from before the window.
//   - the reply or the close that ends a request after --until, so that it is known whether the reply was lost.
//
// If a connection is older than the input, and only other connections show its client, it gets a made-up hello with
// that name.
//
// The file declares --since and --until as its start and end. When it is the only input, they are the default window of
// analyze, compare and decode: what lies outside informs the rules, but is not counted or listed. --frame, an earlier
// --since such as 2000-01-01, and Wireshark show it.
//
// To choose what to carry, -w reads a file twice. From a pipe it carries the handshakes and streams of all selected
// clients instead, and no cursors or transactions.
//
// Replay takes no document from a read before the window, since the cut lacks the writes that followed it. A different
// batch of a cursor that was opened then is unverifiable.
package listing
