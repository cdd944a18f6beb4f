package wire

import (
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// The kinds of section in an OP_MSG.
const (
	bodySection = iota
	sequenceSection
	// Servers pass a security token and a tracing context to each other in these.
	tokenSection
	telemetrySection
)

// requiredFlags are the bits that a receiver must understand.
const requiredFlags Flags = 0xffff

var (
	errChecksum = errors.New("the OP_MSG checksum does not match")
	errBodies   = errors.New("an OP_MSG must have exactly one body section")
)

// parseMsg reads an OP_MSG, whose whole bytes are in message, and folds its
// document sequences into its body.
func parseMsg(message []byte, f *fields) (bsonx.Doc, Flags) {
	flags := Flags(f.int32())
	if unknown := flags & requiredFlags &^ (ChecksumPresent | MoreToCome); unknown != 0 {
		f.fail(fmt.Errorf("unknown OP_MSG flags %#x", unknown))
	}
	if flags&ChecksumPresent != 0 {
		takeChecksum(message, f)
	}
	var body bsonx.Doc
	sequences, sequenceBytes := make([][]byte, 0, 2), 0
	for f.more() {
		switch kind := f.take(1)[0]; kind {
		case bodySection:
			if body != nil {
				f.fail(errBodies)
			}
			body = f.document()
		case sequenceSection:
			if sequence := f.take(int(f.int32()) - 4); f.err == nil {
				sequences, sequenceBytes = append(sequences, sequence), sequenceBytes+len(sequence)
			}
		case tokenSection:
			f.cstring()
		case telemetrySection:
			f.document()
		default:
			f.fail(fmt.Errorf("unknown OP_MSG section kind %d", kind))
		}
	}
	switch {
	case body == nil && f.partial:
		return bsonx.Empty, flags
	case body == nil:
		f.fail(errBodies)
	case len(sequences) > 0 && bsonx.Filled(body): // or a sequence would pass for the command
		body = fold(body, sequences, sequenceBytes, f)
	}
	return body, flags
}

// takeChecksum checks the end of the message and removes it from f.
func takeChecksum(message []byte, f *fields) {
	end := int(ParseHeader(message).Length) - crc32.Size
	captured := max(0, len(message)-end)
	if captured > len(f.rest) {
		f.fail(errShort)
		return
	}
	f.rest = f.rest[:len(f.rest)-captured]
	if !f.partial && crc32.Checksum(message[:end], castagnoli) != uint32(int32At(message[end:])) {
		f.fail(errChecksum)
	}
}

// maxSequences bounds the search for repeated names. No command has more than two.
const maxSequences = 16

func fold(body bsonx.Doc, sequences [][]byte, size int, f *fields) bsonx.Doc {
	if len(sequences) > maxSequences {
		f.fail(fmt.Errorf("an OP_MSG has more than %d document sequences", maxSequences))
		return body
	}
	room := size + size/16 + 16 // array keys are short beside the documents
	folded := bsonx.End(reopen(body, room), 0)
	for _, sequence := range sequences {
		documents := fields{rest: sequence}
		name := string(documents.cstring())
		if bsonx.Get(folded, name).Type != 0 {
			documents.fail(fmt.Errorf("an OP_MSG has the field %q twice", []byte(name)))
		}
		folded = bsonx.End(documents.appendDocuments(folded[:len(folded)-1], name), 0)
		if documents.err != nil {
			f.fail(documents.err)
		}
	}
	return folded
}
