package tlsread

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// Side is one end of a session.
type Side uint8

// The sides.
const (
	Client Side = iota
	Server
)

// The types of record.
const (
	changeCipherSpec = 20
	handshakeRecord  = 22
	applicationData  = 23
)

const (
	headerSize    = 5
	maxRecordSize = 1<<14 + 2048
	// minSealedSize is the least that a record of application data takes.
	minSealedSize = headerSize + 17
	// maxLostRecords is how many sequence numbers are tried after a gap.
	maxLostRecords = 1024
	// maxFailures is how many records in a row may fail before the search is given up.
	maxFailures = 16
)

// Sink receives what a session holds.
type Sink interface {
	// Plain delivers application data that is valid during the call.
	Plain(side Side, data []byte)
	// Lost reports that an unknown amount of application data is missing.
	Lost(side Side)
}

// Session decrypts one connection.
//
// It does not follow the encrypted part of a handshake. Instead it relies on
// authentication: a record opens only under the right key and sequence number,
// so the end of a TLS 1.3 handshake, a key update and the first record after a
// gap are all found by trying.
type Session struct {
	keys      *Keys
	sink      Sink
	handshake handshake
	sides     [2]records
	err       error
}

// records is the state of one side.
type records struct {
	partial []byte
	// skip is what remains of a record that a gap has spoiled.
	skip int
	key  *recordKey
	seq  uint64
	// unsure is how many records may have been missed since seq was known.
	unsure   uint64
	failures int
	// sealed is set by a TLS 1.2 ChangeCipherSpec, and opened by the first record that opens.
	sealed, opened bool
}

// NewSession returns a session at the start of a connection.
func NewSession(keys *Keys, sink Sink) *Session { return &Session{keys: keys, sink: sink} }

// Starts reports whether data begins with a TLS record. If that is a hello, sender is who sends it.
func Starts(data []byte) (sender Side, isHello, ok bool) {
	if len(data) <= headerSize || recordSize(data) == 0 {
		return Client, false, false
	}
	if data[0] == handshakeRecord && (data[headerSize] == clientHello || data[headerSize] == serverHello) {
		return Side(data[headerSize] - clientHello), true, true
	}
	return Client, false, data[0] == applicationData && data[2] == 3
}

// recordSize is 0 unless the bytes start with a record's header.
func recordSize(header []byte) int {
	size := int(binary.BigEndian.Uint16(header[3:]))
	if header[0] < changeCipherSpec || header[0] > applicationData || header[1] != 3 || header[2] > 3 || size > maxRecordSize {
		return 0
	}
	return headerSize + size
}

// Web reports whether the client asked for HTTP.
func (s *Session) Web() bool { return s.handshake.hellos[Client].web }

// Err says why the session cannot be opened, once that is certain.
func (s *Session) Err() error { return s.err }

// Close is [Session.Err] for a session of which nothing more will come.
func (s *Session) Close() error {
	switch client := &s.sides[Client]; {
	case s.err != nil || s.opened():
	case client.key == nil:
		s.err = s.findKeys()
	case client.failures > 1 || client.failures > 0 && !s.handshake.isTLS13():
		s.err = ErrWrongKey
	}
	return s.err
}

func (s *Session) opened() bool { return s.sides[Client].opened || s.sides[Server].opened }

// Write takes the next bytes that a side sent.
func (s *Session) Write(side Side, data []byte) {
	r := &s.sides[side]
	skipped := min(r.skip, len(data))
	r.skip, data = r.skip-skipped, data[skipped:]
	buffered := len(r.partial) > 0
	if buffered {
		r.partial = append(r.partial, data...)
		data = r.partial
	}
	junk := 0
	for len(data) >= headerSize && s.err == nil {
		size := recordSize(data)
		if size == 0 {
			data, junk = data[1:], junk+1
			continue
		}
		if junk > 0 {
			s.lose(side, junk)
		}
		if junk = 0; size > len(data) {
			break
		}
		s.record(side, data[:size])
		data = data[size:]
	}
	if junk > 0 {
		s.lose(side, junk)
	}
	if r.partial = data; len(data) == 0 || !buffered {
		r.partial = append([]byte(nil), data...)
	}
}

// Skip takes note of bytes that a side sent and the capture lacks.
func (s *Session) Skip(side Side, size int) {
	r := &s.sides[side]
	if len(r.partial) >= headerSize {
		r.skip = recordSize(r.partial) - len(r.partial)
	}
	r.partial, r.skip = nil, max(0, r.skip-size)
	s.lose(side, size)
}

func (s *Session) lose(side Side, size int) {
	r := &s.sides[side]
	r.unsure = min(r.unsure+uint64(size/minSealedSize)+2, maxLostRecords)
	s.handshake.stop(side)
	s.sink.Lost(side)
}

func (s *Session) record(side Side, record []byte) {
	switch r := &s.sides[side]; {
	case record[0] == applicationData:
		s.applicationData(side, record)
	case r.sealed || r.opened: // TLS 1.2 numbers its Finished and its alerts too
		if h := &s.handshake; h.finished == nil && r.seq == 0 && record[0] == handshakeRecord && len(record) <= maxFinished {
			h.finished, h.finisher = bytes.Clone(record), side
		}
		r.seq++
	case record[0] == handshakeRecord:
		s.handshake.write(side, record[headerSize:])
	case record[0] == changeCipherSpec:
		r.sealed = s.handshake.hellos[Server].random != nil && !s.handshake.isTLS13()
	}
}

func (s *Session) findKeys() error {
	keys, err := s.handshake.deriveKeys(s.keys)
	if errors.Is(err, ErrNoKey) && s.keys.Refresh != nil {
		s.keys.Refresh()
		keys, err = s.handshake.deriveKeys(s.keys)
	}
	s.sides[Client].key, s.sides[Server].key = keys[Client], keys[Server]
	return err
}

func (s *Session) applicationData(side Side, record []byte) {
	r := &s.sides[side]
	if r.key == nil {
		err := s.findKeys()
		// A TLS 1.3 server encrypts before the client can have logged its secrets.
		if early := side == Server && s.handshake.isTLS13() && r.failures < maxFailures; err != nil && early {
			r.failures, r.unsure = r.failures+1, r.unsure+1
			return
		}
		if s.err = err; err != nil {
			return
		}
	}
	plain, ok := r.open(s.keys, record)
	if !ok {
		s.failed(side)
		return
	}
	r.opened, r.unsure, r.failures = true, 0, 0
	if r.key.secret != nil { // TLS 1.3 has the true type after the content, and then padding
		var isData bool
		if plain, isData = bytes.CutSuffix(bytes.TrimRight(plain, "\x00"), []byte{applicationData}); !isData {
			return
		}
	}
	if len(plain) > 0 {
		s.sink.Plain(side, plain)
	}
}

func (s *Session) failed(side Side) {
	r := &s.sides[side]
	r.failures++
	// The server's part of the handshake is over once the client sends data.
	inHandshake := s.handshake.isTLS13() && !r.opened && !s.sides[Client].opened && r.failures <= maxFailures
	switch {
	case inHandshake:
	case !s.opened() && r.failures > maxFailures:
		s.err = ErrWrongKey
	default:
		if r.unsure > 0 {
			r.unsure++ // after a gap, what failed may not have been a record at all
		} else {
			r.seq++
		}
		if s.opened() {
			s.sink.Lost(side)
		}
	}
}

// open tries the sequence numbers that a record may have, under the present
// key and then the next.
func (r *records) open(keys *Keys, record []byte) (plain []byte, ok bool) {
	if keys.plain == nil {
		keys.plain = make([]byte, maxRecordSize)
	}
	if r.failures > maxFailures {
		r.unsure = 0
	}
	try := func(key *recordKey, first uint64) bool {
		for seq := first; seq <= first+r.unsure; seq++ {
			if plain, ok = key.open(keys.plain, record, seq); ok {
				r.key, r.seq = key, seq+1
				return true
			}
		}
		return false
	}
	if !try(r.key, r.seq) && r.key.secret != nil && r.opened {
		try(r.key.updated(), 0)
	}
	return plain, ok
}
