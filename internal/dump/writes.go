package dump

import (
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/spill"
)

// operation is an insert, an update or a delete from the oplog.
type operation struct {
	op    byte
	table uint32
	id    bsonx.Value
	o     bsonx.Doc
}

// writes finds the writes to a document, which lie in a file in the oplog's order.
type writes struct {
	file spill.File
	// places are sorted by hash, and then by offset.
	places []place
}

type place struct {
	hash   uint64
	offset int64
}

var seed = maphash.MakeSeed()

// documentHash is seeded anew in each run, so that no dump can make documents share one.
func documentHash(table uint32, id bsonx.Value) uint64 {
	return maphash.Bytes(seed, bsonx.AppendKey(binary.LittleEndian.AppendUint32(nil, table), id, nil))
}

func (w *writes) add(e operation) error {
	record := binary.LittleEndian.AppendUint32([]byte{e.op, byte(e.id.Type)}, e.table)
	offset, err := w.file.Add(append(append(record, e.o...), e.id.Data...))
	w.places = append(w.places, place{documentHash(e.table, e.id), offset})
	return err
}

func (w *writes) read(i int) (operation, error) {
	record, err := w.file.Read(w.places[i].offset)
	if err != nil {
		return operation{}, err
	}
	end := 6 + binary.LittleEndian.Uint32(record[6:])
	return operation{record[0], binary.LittleEndian.Uint32(record[2:]), bsonx.Value{Type: bsonx.Type(record[1]), Data: record[end:]}, record[6:end:end]}, nil
}

func (w *writes) sort() {
	slices.SortFunc(w.places, func(a, b place) int { return cmp.Or(cmp.Compare(a.hash, b.hash), cmp.Compare(a.offset, b.offset)) })
}

// pass applies each write once.
type pass struct {
	*writes
	applied []bool
}

func (w *writes) begin() *pass { return &pass{w, make([]bool, len(w.places))} }

// apply returns a dumped document as the oplog leaves it, or nil if that is gone.
func (p *pass) apply(table uint32, doc bsonx.Doc) (bsonx.Doc, error) {
	id := bsonx.Get(doc, "_id")
	first, found := slices.BinarySearchFunc(p.places, documentHash(table, id), func(at place, hash uint64) int { return cmp.Compare(at.hash, hash) })
	if !found {
		return doc, nil
	}
	return p.fold(first, table, id, doc)
}

// fold applies a document's writes, from the place first on.
func (p *pass) fold(first int, table uint32, id bsonx.Value, doc bsonx.Doc) (bsonx.Doc, error) {
	for i := first; i < len(p.places) && p.places[i].hash == p.places[first].hash; i++ {
		e, err := p.read(i)
		switch {
		case err != nil:
		case e.table != table || !bsonx.Equal(e.id, id, nil):
			continue
		case p.applied[i]:
			// A document that is deleted and inserted again can be dumped twice.
			return nil, nil
		case e.op == 'i':
			doc = e.o
		case e.op == 'd':
			doc = nil
		case doc == nil:
			doc, err = updated(bsonx.With(nil, "_id", id), e.o)
		default:
			doc, err = updated(doc, e.o)
		}
		if err != nil {
			return nil, err
		}
		p.applied[i] = true
	}
	return doc, nil
}

// rest visits the documents that only the oplog has. One that it also deletes is nil.
func (p *pass) rest(visit func(table uint32, doc bsonx.Doc) error) error {
	var left []int
	for i, applied := range p.applied {
		if !applied {
			left = append(left, i)
		}
	}
	slices.SortFunc(left, func(a, b int) int { return cmp.Compare(p.places[a].offset, p.places[b].offset) })
	for _, i := range left {
		if p.applied[i] {
			continue
		}
		e, err := p.read(i)
		var doc bsonx.Doc
		if err == nil {
			doc, err = p.fold(i, e.table, e.id, nil)
		}
		if err == nil {
			err = visit(e.table, doc)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
