package seed

import (
	"math/bits"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/server"
)

const (
	// Documents are forgotten when less than one part in so many of the limit is free, and as much again is freed.
	// An open transaction keeps what is forgotten alive, and the server has an eighth for that.
	spareShare = 16
	// overhead is how many times its size a document may take with its index entries.
	overhead = 6
	// maxUsed is how many of the documents that were used last are remembered at least.
	maxUsed = 1 << 17
	// ages is how many classes of age there are. The last is for documents whose use is not remembered.
	ages = 66
	// maxSamples is by how many documents the ages in a collection are estimated.
	maxSamples = 1 << 14
)

// memory keeps the server's documents within its limit by forgetting the coldest.
type memory struct {
	limit int64
	// credit is how much may be added before the servers are measured again.
	credit int64
	// used gives the step at which a document was last read or written. It is nil until the servers are half full.
	used      *bounded.Hashes[uint64]
	steps     uint64
	forgotten int
}

// Forgotten counts the documents that were removed for lack of memory.
func (s *Seeder) Forgotten() int { return s.memory.forgotten }

// makeRoom forgets documents if those that a step may add would not fit.
func (s *Seeder) makeRoom(step *order.Step) {
	m := &s.memory
	if m.limit == 0 {
		return
	}
	m.noteUse(step)
	need := overhead * int64(len(step.Body)+len(step.Recorded))
	if m.credit -= need; m.credit > 0 {
		return
	}
	var held int64
	for _, each := range s.target.Servers() {
		held += each.Bytes()
	}
	if m.used == nil && held > m.limit/2 {
		m.used = bounded.NewHashes[uint64](maxUsed)
	}
	if len(step.Written) == 0 && !s.lacksShown(step) {
		need = 0
	}
	spare := m.limit / spareShare
	if excess := held + need + spare - m.limit; excess > 0 && held > 0 {
		s.forget(step, float64(excess+spare)/float64(held))
	}
	m.credit = spare / 2
}

func (s *Seeder) lacksShown(step *order.Step) bool {
	c, ok := s.own(step)
	return ok && c.Partial()
}

func (m *memory) noteUse(step *order.Step) {
	if m.steps++; m.used == nil || len(step.Touched) == 0 {
		return
	}
	name := step.Touched[0].Name
	for _, statement := range step.Statements() {
		m.used.Put(statement.Namespace.HashID(statement.ID), m.steps)
	}
	m.used.Put(name.HashID(mongo.TakenID(step.Recorded)), m.steps)
	for _, doc := range bsonx.Fields(mongo.BatchOf(step.Recorded).Documents) {
		m.used.Put(name.HashID(idOf(bsonx.Nested(doc))), m.steps)
	}
}

// age is the logarithm of the number of steps since a document's last use.
func (m *memory) age(name mongo.Namespace, doc bsonx.Doc) int {
	if m.used != nil {
		if at, ok := m.used.Get(name.HashID(idOf(doc))); ok {
			return bits.Len64(m.steps - at)
		}
	}
	return ages - 1
}

// forget removes a share of all documents, by size. Among those of one age, each collection loses its oldest.
func (s *Seeder) forget(step *order.Step, share float64) {
	type source struct {
		deployment int
		server     *server.Server
		name       mongo.Namespace
		sizes      [ages]int64
	}
	var (
		sources []*source
		sizes   [ages]int64
		total   int64
	)
	for deployment, each := range s.target.Servers() {
		for _, c := range each.Collections() {
			from := &source{deployment: deployment, server: each, name: mongo.Namespace{DB: c.DB, Collection: c.Name}}
			if c.Documents == 0 || !from.name.ApplicationData() || bsonx.Has(c.Options, "timeseries") {
				continue
			}
			sources = append(sources, from)
			age, seen := 0, 0
			for doc := range each.Documents(c.DB, c.Name) {
				if seen++; (seen-1)%(1+c.Documents/maxSamples) == 0 {
					age = s.memory.age(from.name, doc)
				}
				size := int64(len(doc))
				from.sizes[age], sizes[age], total = from.sizes[age]+size, sizes[age]+size, total+size
			}
		}
	}
	// All documents that are older than the cut go, and a part of those of that age.
	cut, left := ages-1, int64(min(share, 1)*float64(total))
	for ; cut > 0 && sizes[cut] <= left; cut-- {
		left -= sizes[cut]
	}
	for _, from := range sources {
		var ids []bsonx.Value
		quota := int64(float64(from.sizes[cut]) * float64(left) / float64(max(sizes[cut], 1)))
		older := slices.ContainsFunc(from.sizes[cut+1:], func(size int64) bool { return size > 0 })
		for doc := range from.server.Documents(from.name.DB, from.name.Collection) {
			if quota <= 0 && !older {
				break
			}
			if age := s.memory.age(from.name, doc); age > cut {
				ids = append(ids, idOf(doc))
			} else if age == cut && quota > 0 {
				ids, quota = append(ids, idOf(doc)), quota-int64(len(doc))
			}
		}
		there := *step
		there.Deployment = from.deployment
		known := s.judge.Documents(&there, from.name)
		for _, id := range ids {
			if from.server.Disown(from.name.DB, from.name.Collection, id) {
				known.Forgot(id)
				s.memory.forgotten++
			}
		}
	}
}
