package wire

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// Edit returns a whole message with its documents replaced, keeping its opcode,
// sections and compressor, and mending its lengths and checksum. Each document
// goes through change. If none changes, Edit returns message itself.
func Edit(message []byte, change func(bsoncore.Document) bsoncore.Document) ([]byte, error) {
	var m Message
	plain, f, err := m.open(message)
	if err != nil {
		return nil, err
	}
	if m.Partial {
		return nil, errShort
	}
	e := editor{source: plain, change: change}
	checksum := false
	if m.Op == OpMsg {
		if checksum = Flags(f.int32())&ChecksumPresent != 0; checksum {
			takeChecksum(plain, &f)
			e.source = plain[:len(plain)-crc32.Size]
		}
		e.sections(&f)
	} else {
		skipLegacyPrefix(m.Op, &f)
		e.documents(&f, len(e.source))
	}
	if f.err != nil {
		return nil, f.err
	}
	if e.out == nil {
		return message, nil
	}
	return AppendCompressed(nil, e.finish(checksum), m.Compressor), nil
}

// Relink returns a copy of a whole message that answers another id, or nil if it cannot be read.
func Relink(message []byte, responseTo int32) []byte {
	var m Message
	plain, f, err := m.open(message)
	if err != nil || m.Partial {
		return nil
	}
	plain = bytes.Clone(plain)
	binary.LittleEndian.PutUint32(plain[8:], uint32(responseTo))
	if end := len(plain) - crc32.Size; m.Op == OpMsg && Flags(f.int32())&ChecksumPresent != 0 {
		binary.LittleEndian.PutUint32(plain[end:], crc32.Checksum(plain[:end], castagnoli))
	}
	return AppendCompressed(nil, plain, m.Compressor)
}

// skipLegacyPrefix reads the fields that come before a legacy message's documents.
func skipLegacyPrefix(op OpCode, f *fields) {
	switch op {
	case OpReply:
		f.take(20)
	case OpCommand:
		f.cstring()
		f.cstring()
	case OpQuery, OpInsert, OpUpdate, OpDelete:
		f.int32()
		f.cstring()
		f.take(map[OpCode]int{OpQuery: 8, OpUpdate: 4, OpDelete: 4}[op])
	case OpGetMore, OpKillCursors:
		f.rest = nil
	}
}

// editor copies a message only from its first change on.
type editor struct {
	source []byte
	change func(bsoncore.Document) bsoncore.Document
	// out stands for source[:copied].
	out    []byte
	copied int
}

func (e *editor) sections(f *fields) {
	for f.more() {
		switch f.take(1)[0] {
		case bodySection, telemetrySection:
			e.document(f, len(e.source))
		case sequenceSection:
			e.sequence(f)
		case tokenSection:
			f.cstring()
		default:
			f.fail(errBodies)
		}
	}
}

func (e *editor) sequence(f *fields) {
	start := e.shifted(len(e.source) - len(f.rest))
	inner := fields{rest: f.take(int(f.int32()) - 4)}
	end := len(e.source) - len(f.rest)
	inner.cstring()
	e.documents(&inner, end)
	switch {
	case inner.err != nil:
		f.fail(inner.err)
	case start < len(e.out):
		bsoncore.UpdateLength(e.out, int32(start), int32(e.shifted(end)-start))
	}
}

// shifted is where an offset in the part of source not yet copied will be in the result.
func (e *editor) shifted(offset int) int { return offset + len(e.out) - e.copied }

// documents edits all that is left of f, which ends at source[end].
func (e *editor) documents(f *fields, end int) {
	for f.more() {
		e.document(f, end)
	}
}

func (e *editor) document(f *fields, end int) {
	start := end - len(f.rest)
	doc := f.document()
	if f.err != nil {
		return
	}
	if changed := e.change(doc); !bytes.Equal(changed, doc) {
		e.out = append(append(e.out, e.source[e.copied:start]...), changed...)
		e.copied = start + len(doc)
	}
}

func (e *editor) finish(checksum bool) []byte {
	e.out = append(e.out, e.source[e.copied:]...)
	out := e.out
	if !checksum {
		return bsoncore.UpdateLength(out, 0, int32(len(out)))
	}
	bsoncore.UpdateLength(out, 0, int32(len(out)+crc32.Size))
	return binary.LittleEndian.AppendUint32(out, crc32.Checksum(out, castagnoli))
}
