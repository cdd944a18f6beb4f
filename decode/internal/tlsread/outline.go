package tlsread

import (
	"crypto/tls"
	"strings"
)

const (
	alertRecord = 21
	// maxSignal is the most that an encrypted alert or key update takes, and less than any MongoDB message does.
	maxSignal = headerSize + 40
	// fullRecord is the least size of a record that holds as much as one may.
	fullRecord = headerSize + 1<<14
)

// Record is what can be seen of a TLS record without keys.
type Record struct {
	head [headerSize + 2]byte
	// Size includes the header.
	Size int
}

// Sealed reports whether it has the type of application data, which TLS 1.3 also gives to alerts and to most of its handshake.
func (r Record) Sealed() bool { return r.head[0] == applicationData }

// Data reports whether it is [Record.Sealed], and large enough for a message.
func (r Record) Data() bool { return r.Sealed() && r.Size > maxSignal }

// Full reports whether the write that made it may go on in the next record.
func (r Record) Full() bool { return r.Size >= fullRecord }

// EndsHandshake12 reports whether it is a handshake record that is no hello. Of TLS 1.3 none can be seen.
func (r Record) EndsHandshake12() bool {
	return r.head[0] == handshakeRecord && r.head[headerSize] != clientHello && r.head[headerSize] != serverHello
}

// Alert returns the name of a fatal alert that is not encrypted, or "".
func (r Record) Alert() string {
	const fatal = 2
	if r.head[0] != alertRecord || r.Size != len(r.head) || r.head[headerSize] != fatal {
		return ""
	}
	return strings.TrimPrefix(tls.AlertError(r.head[headerSize+1]).Error(), "tls: ")
}

// Outline finds the records in one direction of a connection, and keeps none of their content.
// Once it has lost its place, it waits for a packet that begins with a record.
type Outline struct {
	record Record
	// have counts the bytes of the record so far.
	have int
}

// Inside reports whether a record has begun and not ended.
func (o *Outline) Inside() bool { return o.have > 0 }

// Next takes bytes up to the end of a record, and returns those after it. It reports whether a record ended.
func (o *Outline) Next(data []byte) (r Record, rest []byte, ended bool) {
	if o.have < len(o.record.head) {
		copy(o.record.head[o.have:], data)
	}
	if o.have+len(data) < headerSize {
		o.have += len(data)
		return r, nil, false
	}
	o.record.Size = recordSize(o.record.head[:])
	if o.record.Size == 0 {
		*o = Outline{}
		return r, nil, false
	}
	n := min(len(data), o.record.Size-o.have)
	r, ended = o.pass(n)
	return r, data[n:], ended
}

// Skip takes bytes that were not captured. It reports whether they ended a record, and whether they all lay within it.
func (o *Outline) Skip(size int) (r Record, ended, contained bool) {
	if o.have < headerSize || size > o.record.Size-o.have {
		*o = Outline{}
		return r, false, false
	}
	r, ended = o.pass(size)
	return r, ended, true
}

func (o *Outline) pass(size int) (r Record, ended bool) {
	o.have += size
	if o.have < o.record.Size {
		return r, false
	}
	r, *o = o.record, Outline{}
	return r, true
}
