package restore

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/spill"
)

const (
	partitions = 1024
	blockSize  = 8 << 10
	examples   = 5
)

// fingerprint stands for one document. content ignores its field order, and exact does not.
type fingerprint struct {
	namespace      string
	id             bsonx.Value
	content, exact uint64
	expiry         int64
	// byContent is set where the _id does not tell it from others.
	byContent bool
}

// key is the same for the same document on both sides.
func (f fingerprint) key() string {
	key := append([]byte(f.namespace), 0)
	if f.byContent {
		return string(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(append(key, 0), f.content), f.exact))
	}
	return string(bsonx.AppendKey(key, f.id, nil))
}

// prints holds fingerprints in partitions by key, spilling to a temporary file,
// so that they can be matched a thousandth at a time whatever their order.
type prints struct {
	file    spill.File
	buffers [partitions][]byte
	blocks  [partitions][]int64
}

func (p *prints) add(f fingerprint) error {
	n, kind := xxhash.Sum64String(f.key())%partitions, uint64(f.id.Type)<<1
	if f.byContent {
		kind++
	}
	b := p.buffers[n]
	for _, word := range [...]uint64{f.content, f.exact, uint64(f.expiry), uint64(len(f.namespace)), kind, uint64(len(f.id.Data))} {
		b = binary.AppendUvarint(b, word)
	}
	b = append(append(b, f.namespace...), f.id.Data...)
	p.buffers[n] = b
	if len(b) < blockSize {
		return nil
	}
	offset, err := p.file.Add(b)
	p.blocks[n], p.buffers[n] = append(p.blocks[n], offset), b[:0]
	return err
}

// each visits a partition, in the order in which it was filled.
func (p *prints) each(n int, visit func(fingerprint)) error {
	decode := func(block []byte) {
		for r := bytes.NewBuffer(block); r.Len() > 0; {
			var w [6]uint64
			for i := range w {
				w[i], _ = binary.ReadUvarint(r)
			}
			namespace := string(r.Next(int(w[3])))
			visit(fingerprint{namespace, bsonx.Value{Type: bsonx.Type(w[4] >> 1), Data: r.Next(int(w[5]))}, w[0], w[1], int64(w[2]), w[4]&1 == 1})
		}
	}
	for _, offset := range p.blocks[n] {
		block, err := p.file.Read(offset)
		if err != nil {
			return err
		}
		decode(block)
	}
	decode(p.buffers[n])
	return nil
}

// sample counts documents, and keeps the smallest of their ids.
type sample struct {
	documents int64
	ids       []bsonx.Value
}

func (s *sample) add(id bsonx.Value) {
	s.documents++
	i, known := slices.BinarySearchFunc(s.ids, id, func(a, b bsonx.Value) int { return bsonx.Compare(a, b, nil) })
	if i < examples && !known && present(id) {
		id.Data = slices.Clone(id.Data)
		s.ids = slices.Insert(s.ids, i, id)[:min(len(s.ids)+1, examples)]
	}
}

// difference is how the documents of one collection compare.
type difference struct {
	same, expired                      int64
	reordered, changed, missing, extra sample
}

// compareDocuments matches two surveys by namespace and _id. What is due by now may be gone.
func compareDocuments(want, got *survey, now int64) (map[string]*difference, error) {
	differences := map[string]*difference{}
	for namespace, t := range want.tallies {
		if other := got.tallies[namespace]; t.hashed && t.done && other != nil && other.done {
			differences[namespace] = new(difference)
		}
	}
	for n := 0; n < partitions && len(differences) > 0; n++ {
		if err := comparePartition(&want.documents, &got.documents, n, differences, now); err != nil {
			return nil, err
		}
	}
	return differences, nil
}

func comparePartition(wanted, found *prints, n int, differences map[string]*difference, now int64) error {
	type copies struct {
		fingerprint
		left int
	}
	unmatched := map[string]copies{}
	err := wanted.each(n, func(f fingerprint) {
		// Of documents with one _id, a restore keeps the first.
		if key := f.key(); differences[f.namespace] != nil && (f.byContent || unmatched[key].left == 0) {
			unmatched[key] = copies{f, unmatched[key].left + 1}
		}
	})
	if err != nil {
		return err
	}
	err = found.each(n, func(f fingerprint) {
		d, key := differences[f.namespace], f.key()
		want := unmatched[key]
		if want.left > 0 {
			unmatched[key] = copies{want.fingerprint, want.left - 1}
		}
		switch {
		case d == nil:
		case want.left == 0:
			d.extra.add(f.id)
		case want.content != f.content:
			d.changed.add(f.id)
		case want.exact != f.exact:
			d.reordered.add(f.id)
		default:
			d.same++
		}
	})
	for _, f := range unmatched {
		for range f.left {
			if d := differences[f.namespace]; f.expiry <= now {
				d.expired++
			} else {
				d.missing.add(f.id)
			}
		}
	}
	return err
}
