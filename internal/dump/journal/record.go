// Package journal writes and reads the changes that a data directory has had
// since its last save.
//
// A journal is a series of numbered segments, and a segment a row of records.
// Numbers are little-endian and checksums are CRC-32C:
//
//	u32      size of the payload
//	u32      checksum of the payload
//	u32      checksum of those eight bytes, started from the record's offset
//	payload  a [Kind] in one byte, database and collection as C strings, one BSON document
//
// Changes take effect with the [Commit] that follows them.
package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Kind says what a [Record] does, and what its document is.
type Kind byte

// The kinds of record. Their numbers are part of the format.
const (
	// Insert adds the document.
	Insert Kind = iota + 1
	// Replace puts the document in the place of the one that has its _id.
	Replace
	// Delete removes the document that has this _id or, in a time series, these bytes.
	Delete
	// Define creates a collection or changes its definition. The document's metadata is the text of mongodump's file.
	Define
	// Drop removes a collection. The document is empty.
	Drop
	// Rename moves a collection to the document's db and name, over any that is there.
	Rename
	// Commit ends a group of changes. The document is an [Ending].
	Commit
)

// Record is one change, or the end of a commit.
type Record struct {
	Kind     Kind
	DB, Name string
	Doc      bsonx.Doc
}

// Session is the latest write of a client's session, which a retry must not apply again.
type Session struct {
	ID     []byte `json:"id"`
	Number int64  `json:"txnNumber"`
	// Transaction is false for a retryable write.
	Transaction bool `json:"transaction,omitempty"`
}

// Ending is what a [Commit] says of its group of changes.
type Ending struct {
	// Session is nil unless a client may retry the write.
	Session *Session
	// At is its place in the log of a replica set with several members, and otherwise zero.
	At mongo.OpTime
	// Anew is set where a member has copied another's data, which voids all sessions so far.
	Anew bool
}

// Record returns the commit.
func (e Ending) Record() Record {
	var b bsonx.Builder
	if s := e.Session; s != nil {
		b.Add("id", bsonx.Binary(0, s.ID)).Add("txnNumber", bsonx.Int64(s.Number)).Add("transaction", bsonx.Bool(s.Transaction))
	}
	if e.At.Term != 0 {
		b.Add("at", e.At.Value())
	}
	if e.Anew {
		b.Add("anew", bsonx.Bool(true))
	}
	return Record{Kind: Commit, Doc: b.Doc()}
}

// Ending reads a commit.
func (r Record) Ending() Ending {
	e := Ending{At: mongo.ReadOpTime(bsonx.Nested(bsonx.Get(r.Doc, "at"))), Anew: bsonx.Truthy(bsonx.Get(r.Doc, "anew"))}
	if _, id, ok := bsonx.Get(r.Doc, "id").BinaryOK(); ok {
		e.Session = &Session{bytes.Clone(id), bsonx.Clamp(bsonx.Get(r.Doc, "txnNumber")), bsonx.Truthy(bsonx.Get(r.Doc, "transaction"))}
	}
	return e
}

const (
	headerSize = 12
	// maxPayload is more than the largest document, and than a definition with all its indexes.
	maxPayload = 64 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// appendHead appends all of a record at that offset but its document.
func (r Record) appendHead(dst []byte, offset int64) []byte {
	start := len(dst)
	dst = append(append(dst, make([]byte, headerSize)...), byte(r.Kind))
	dst = append(append(dst, r.DB...), 0)
	dst = append(append(dst, r.Name...), 0)
	header, names := dst[start:start+headerSize], dst[start+headerSize:]
	binary.LittleEndian.PutUint32(header, uint32(len(names)+len(r.Doc)))
	binary.LittleEndian.PutUint32(header[4:], crc32.Update(crc32.Checksum(names, castagnoli), castagnoli, r.Doc))
	binary.LittleEndian.PutUint32(header[8:], crc32.Update(uint32(offset), castagnoli, header[:8]))
	return dst
}

// payloadSize reads a header, and reports false unless it was written at that offset.
func payloadSize(header []byte, offset int64) (int, bool) {
	size := binary.LittleEndian.Uint32(header)
	return int(size), size > 0 && size <= maxPayload && binary.LittleEndian.Uint32(header[8:]) == crc32.Update(uint32(offset), castagnoli, header[:8])
}

var errChecksum = errors.New("the checksum is wrong")

// parse reads a header with its whole payload. The document is part of frame.
func parse(frame []byte) (Record, error) {
	payload := frame[headerSize:]
	if binary.LittleEndian.Uint32(frame[4:]) != crc32.Checksum(payload, castagnoli) {
		return Record{}, errChecksum
	}
	kind := Kind(payload[0])
	if kind < Insert || kind > Commit {
		return Record{}, fmt.Errorf("its kind, %d, is unknown to this release", kind)
	}
	db, rest, _ := bytes.Cut(payload[1:], []byte{0})
	name, doc, _ := bytes.Cut(rest, []byte{0})
	return Record{kind, string(db), string(name), doc}, bsonx.Validate(doc)
}

const prefix, suffix = "mongosleuth-", ".journal"

// FileName is the name of a segment.
func FileName(number int) string { return fmt.Sprintf("%s%06d%s", prefix, number, suffix) }

// Number is the inverse of [FileName]. It reports false for any other name.
func Number(name string) (int, bool) {
	number, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(name, prefix), suffix))
	return number, err == nil && number >= 0 && name == FileName(number)
}
