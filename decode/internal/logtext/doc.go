// Package logtext finds the entries of a MongoDB server's log in any text, and puts them in order of time.
//
// An entry is a JSON object, or a quoted string that holds one, wherever it stands. A [Scanner] passes
// over all else (scan.go). It looks into other JSON and into rows of CSV (record.go), and scans the strings
// there as texts of their own (quote.go). An entry that its line does not finish waits for the rest (piece.go).
// The words and fields around an entry say which server it is from (origin.go). What is left of
// an entry that is not whole is reported (damage.go).
//
// An export may:
//
//   - indent entries, or reorder their keys. Then the result is the same, except that a sort or an index with several
//     keys has the export's order.
//   - be newest first, or in no order. Then it is sorted.
//   - be several files that were joined. Then each part is read as a file of its own, with the warning clock-jump.
//   - hold lines that a container runtime split. Then the pieces are joined, if they stand in their order.
//   - hold several servers. Then they are told apart by the names before each entry, or by fields, labels and columns
//     called like host, pod, container, instance, stream or file.
//   - have null in place of long entries, as journalctl -o json does without --all. Then they are missing, with the
//     warning damaged-log.
//   - repeat entries, or be given beside the log. Then they count once.
//
// Under --follow, only a file that is newest first is sorted.
package logtext
