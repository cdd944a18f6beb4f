// Package decode turns captures, server recordings and server logs into [wire.Event]s.
//
// Inputs are recognised by content (recognize.go), archives are unpacked (enlist.go), and all are merged by time (merge.go).
// Steps of their clocks are taken out (steady.go), and several are first compared (survey.go).
// Packets become TCP streams (tcp.go), which are decrypted if need be (tls.go)
// and cut into messages (framer.go). A conversation pairs those into exchanges.
// A connection that several inputs show is made one on the way (join.go).
// A log yields events too (log.go), less those that a capture also shows (overlap.go).
// Whatever cannot be read on the way is counted, and becomes a [wire.Warning].
//
// # Finding messages
//
// After a gap or a mid-stream start, decoding resumes at the next message that parses and is followed by another header
// or by the end of its packet, which keeps out messages stored inside documents.
//
// On TLS that cannot be opened, a client's records and the server's next ones stand for an exchange. With TLS 1.3 the
// first on each connection is left out, because it cannot be told from the handshake.
//
// A failed attempt to connect counts if its port is one of MongoDB's usual ones, is named with --port, or carries
// MongoDB elsewhere in the input.
//
// Where a balancer begins its connections with a header of the PROXY protocol, version 1 or 2, the client is the one
// that the header names: in reports, for --client and in what decode -w writes. The balancer's own address stands where
// the header names no client (LOCAL, UNKNOWN), and on connections that are refused or began before the capture. The
// network rules measure only the way between the balancer and the server.
//
// # Files that cannot be read
//
// In a directory or an archive, a file that cannot be read counts as skipped evidence if it is:
//
//   - a damaged archive, encrypted, or packed or captured in a format that is not read;
//   - a log that is mostly damage, or in a form that is refused;
//   - named like a capture or a server's log.
//
// # Several inputs
//
// The report keeps the clock that agrees best with the servers', or else that of the capture that begins first. A
// connection is reported as the capture nearest the client saw it, so a reply that left the server and never arrived is
// lost. The other inputs fill its gaps. Evidence names the file that it is from, and packets counts those of all files.
//
// Where one input ends and another goes on from a different place in the network, a message that neither has whole is
// missed. A connection that was idle while both ran, or a request that TCP sent again across that moment, may count as
// two.
//
// A connection that a log and a capture both show is matched by the client's address or, behind NAT or a proxy, by the
// server's number for it. A capture whose clock is over five seconds from the server's, as a hello reply shows, is
// given the server's times. Without such a reply the two clocks may be ten seconds apart. The capture's account stands
// for as long as it lasts, unless TLS hides it, and the log adds the plans and figures of slow queries. A failed
// connection that both show counts once, with the cause that the log gives.
package decode
