package command

import (
	"bytes"
	"crypto/md5"
	"encoding/hex"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

var dbHashFields = schema{{"collections", array}}

// dbHash hashes a snapshot, while other commands go on. Unlike MongoDB's, the
// hashes do not depend on the order of fields, which a restore need not keep.
func (c *call) dbHash() error {
	start, wanted := time.Now(), bsonx.Texts(c.fields.doc("collections"))
	var hashes, capped, uuids bsonx.Builder
	whole, pin, catalog := md5.New(), c.engine.store.Pin(nil), c.engine.store.Snapshot()
	defer c.engine.unpin(pin)
	c.unlocked(func() {
		for coll := range catalog.In(c.db) {
			name := coll.NS.Collection
			if coll.IsView() || len(wanted) > 0 && !slices.Contains(wanted, name) {
				continue
			}
			hash := hashCollection(coll)
			_, _ = io.WriteString(whole, hash)
			hashes.Add(name, bsonx.String(hash))
			uuids.Add(name, uuidValue(coll.UUID))
			if coll.Capped() {
				capped.Push(bsonx.String(name))
			}
		}
	})
	c.add("host", c.ownHost())
	c.add("collections", hashes.Document())
	c.add("capped", capped.Array())
	c.add("uuids", uuids.Document())
	c.add("md5", bsonx.String(hex.EncodeToString(whole.Sum(nil))))
	c.add("timeMillis", bsonx.Integer(time.Since(start).Milliseconds()))
	return nil
}

func hashCollection(coll *store.Collection) string {
	sums := make([][md5.Size]byte, 0, coll.Len())
	var sorted []byte
	for _, doc := range coll.Documents() {
		sorted = appendSorted(sorted[:0], bsonx.Document(doc))
		sums = append(sums, md5.Sum(sorted))
	}
	slices.SortFunc(sums, func(a, b [md5.Size]byte) int { return bytes.Compare(a[:], b[:]) })
	hash := md5.New()
	for _, sum := range sums {
		hash.Write(sum[:])
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// appendSorted appends a value with the fields of its documents in order of name.
func appendSorted(dst []byte, v bsonx.Value) []byte {
	dst = append(dst, byte(v.Type))
	if bsonx.Nested(v) == nil {
		return append(dst, v.Data...)
	}
	all := fieldsOf(v.Data)
	if v.Type == bsonx.TypeDocument {
		slices.SortStableFunc(all, func(a, b namedValue) int { return strings.Compare(a.name, b.name) })
	}
	dst = append(dst, v.Data[:4]...)
	for _, f := range all {
		dst = appendSorted(append(append(dst, f.name...), 0), f.value)
	}
	return dst
}
