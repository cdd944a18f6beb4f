package store

import (
	"errors"
	"flag"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/plan"
	"github.com/mongosleuth/mongosleuth/server/internal/update"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // unless the command line gives another
		panic(err)
	}
	m.Run()
}

var testNS = mongo.Namespace{DB: "t", Collection: "c"}

// contents is a model of the test collection: each document's unique field u, by its _id.
type contents map[int32]int32

func document(id, u int32) bsonx.Doc {
	return new(bsonx.Builder).Add("_id", bsonx.Int32(id)).Add("u", bsonx.Int32(u)).
		Add("many", bsonx.Array(bsonx.Int32(u%3), bsonx.Int32(id%3))).Doc()
}

func newTestStore(t *rapid.T) *Store {
	s := New(func() time.Time { return time.Unix(1, 0) }, func() int64 { return math.MaxInt64 })
	var indexes []*Index
	for _, field := range []string{"_id", "u", "many"} {
		index, err := NewIndex(new(bsonx.Builder).Add("key", new(bsonx.Builder).Add(field, bsonx.Int32(1)).Document()).
			Add("name", bsonx.String(field)).Add("unique", bsonx.Bool(field != "many")).Doc())
		if err != nil {
			t.Fatal(err)
		}
		indexes = append(indexes, index)
	}
	if err := s.Direct().Create(NewMeta(testNS, [16]byte{}, bsonx.Empty), indexes...); err != nil {
		t.Fatal(err)
	}
	s.Direct().Commit()
	return s
}

// check holds every way of reading a catalogue against the model.
func check(t *rapid.T, catalog *Catalog, want contents) {
	coll := catalog.Collection(testNS)
	everything := []plan.Range{{Low: []byte{0}, High: []byte{0xff}}}
	for at := -1; at < len(coll.Indexes()); at++ {
		for _, reverse := range []bool{false, true} {
			p := plan.Plan{Reverse: reverse, Dedupe: at == 2}
			if at >= 0 {
				p.Scans = []plan.Scan{{Candidate: at, Ranges: everything}}
			}
			got, scan := contents{}, catalog.Scan(coll, p)
			for n := 0; ; n++ {
				_, doc, err := scan.Next()
				if err != nil || n != len(got) {
					t.Fatalf("index %d gave a document twice, or %v", at, err)
				}
				if doc == nil {
					break
				}
				got[bsonx.Get(doc, "_id").Int32()] = bsonx.Get(doc, "u").Int32()
			}
			if !maps.Equal(got, want) {
				t.Fatalf("index %d gives %v, want %v", at, got, want)
			}
		}
	}
	if catalog.Bytes() != coll.footprint() {
		t.Fatalf("the catalogue counts %d bytes, and its collection %d", catalog.Bytes(), coll.footprint())
	}
}

// writer is a transaction with its model. A write of -1 is a delete.
type writer struct {
	*Txn
	sees, wrote contents
}

func (w *writer) write(t *rapid.T) error {
	id, u := rapid.Int32Range(0, 5).Draw(t, "id"), rapid.Int32Range(-1, 7).Draw(t, "u")
	record, before := w.Catalog().Collection(testNS).ByID(bsonx.Int32(id))
	var err error
	switch {
	case before == nil && u < 0:
		return nil
	case before == nil:
		err = w.Insert(testNS, document(id, u))
	case u < 0:
		err = w.Delete(testNS, record, before)
	default:
		err = w.Update(testNS, record, before, update.Result{Doc: document(id, u)})
	}
	if err == nil {
		w.wrote[id] = u
		w.sees.take(w.wrote)
	}
	check(t, w.Catalog(), w.sees)
	return err
}

func (c contents) take(writes contents) {
	maps.Copy(c, writes)
	maps.DeleteFunc(c, func(_, u int32) bool { return u < 0 })
}

// TestHistories interleaves direct writes, transactions and snapshots. Each must
// see exactly its own state by every index, and no commit may break a unique index.
func TestHistories(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, live := newTestStore(t), contents{}
		snapshots := map[*Catalog]contents{}
		var open [2]*writer
		end := func(w *writer, commit bool) {
			if !commit {
				w.Rollback()
				return
			}
			w.Commit()
			live.take(w.wrote)
		}
		t.Repeat(map[string]func(*rapid.T){
			"direct": func(t *rapid.T) {
				w := &writer{s.Direct(), maps.Clone(live), contents{}}
				for range rapid.IntRange(1, 3).Draw(t, "writes") {
					if err := w.write(t); errors.Is(err, ErrConflict) {
						t.Fatal("a direct write lost a race")
					}
				}
				end(w, rapid.Bool().Draw(t, "commit"))
			},
			"isolated": func(t *rapid.T) {
				w := &open[rapid.IntRange(0, 1).Draw(t, "which")]
				if *w == nil {
					*w = &writer{s.Isolate(bsonx.Empty, 1), maps.Clone(live), contents{}}
				}
				if err := (*w).write(t); err != nil || rapid.IntRange(0, 2).Draw(t, "ends") == 0 {
					end(*w, err == nil)
					*w = nil
				}
			},
			"snapshot": func(*rapid.T) { snapshots[s.Snapshot()] = maps.Clone(live) },
			"": func(t *rapid.T) {
				check(t, s.Live(), live)
				if unique := slices.Compact(slices.Sorted(maps.Values(live))); len(unique) != len(live) {
					t.Fatalf("a unique key is there twice: %v", live)
				}
			},
		})
		for snapshot, want := range snapshots {
			check(t, snapshot, want)
		}
	})
}

// TestScanKeepsItsPlace writes between the steps of a scan. A document that
// stays put must come exactly once, and in order.
func TestScanKeepsItsPlace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, size := newTestStore(t), rapid.Int32Range(1, 300).Draw(t, "size")
		toggle := func(id int32) {
			record, doc := s.Live().Collection(testNS).ByID(bsonx.Int32(id))
			var err error
			if doc == nil {
				err = s.Direct().Insert(testNS, document(id, id))
			} else {
				err = s.Direct().Delete(testNS, record, doc)
			}
			if s.Direct().Commit(); err != nil {
				t.Fatal(err)
			}
		}
		var want, got []int32
		for id := range size {
			if toggle(id); id%2 == 0 {
				want = append(want, id)
			}
		}
		p := plan.Plan{Reverse: rapid.Bool().Draw(t, "reverse")}
		if rapid.Bool().Draw(t, "indexed") {
			p.Scans = []plan.Scan{{Candidate: 1, Ranges: []plan.Range{{Low: []byte{0}, High: []byte{0xff}}}}}
		}
		for scan := s.Live().Scan(s.Live().Collection(testNS), p); ; {
			_, doc, err := scan.Next()
			if err != nil {
				t.Fatal(err)
			}
			if doc == nil {
				break
			}
			if id := bsonx.Get(doc, "_id").Int32(); id%2 == 0 {
				got = append(got, id)
			}
			if rapid.Bool().Draw(t, "write") {
				toggle(rapid.Int32Range(0, size).Draw(t, "odd") | 1)
			}
		}
		if p.Reverse {
			slices.Reverse(got)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("read %v, want %v", got, want)
		}
	})
}
