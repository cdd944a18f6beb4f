// Package capture turns packets into ordered bytes per TCP connection, and back.
//
// A [Reader] yields the packets of a pcap or pcapng file. An [Assembler] takes
// packets from any number of readers, in time order, and hands each connection's
// bytes, gaps and closes to a [Stream]. A [Writer] writes pcapng.
//
// # Damage
//
// Duplicated, reordered and retransmitted segments, sequence wrap and port reuse change nothing. Nor does a packet that
// tcpdump -i any saw both before and after NAT.
//
// A hole in a stream becomes a gap once the peer acknowledges past it, or after two minutes (three seconds where only
// one direction was captured).
//
// # The time of an exchange
//
// TCP's headers give the time from the first byte of a request to the last of its reply, and its parts.
//
// The round trip is followed by the server's acknowledgements. A kernel may hold one back, so an added delay under 80
// ms (250 ms if the server is not Linux) counts as the server's, unless its TCP timestamps show it on the way back. In
// a capture at the server, a slow or lossy path does not lengthen the exchange. It shows afterwards, in late
// acknowledgements and repeated replies. A request that is lost before it reaches the capture does not show at all.
//
// Bytes that come twice are a retransmission only if they have a newer TCP timestamp or, without timestamps, a newer IP
// id and come 10 ms later. So drops, copies and reordering by the capture are never the network's.
//
// # Capturing
//
// The kernel's filter passes only TCP to or from the ports asked for, and each loopback packet once. It steps over up
// to eight IPv6 extension headers. The kernel buffers 64 MiB, and what it drops past that is counted in the file.
package capture
