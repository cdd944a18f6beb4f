package restore

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server"
)

// auditRestore reports the definitions and oplog entries that a current mongorestore would refuse.
func (c *checker) auditRestore(d *dump.Restored) {
	t := newTrial()
	for _, dumped := range d.Collections {
		if !c.scope.collection(dumped.DB, dumped.Name) {
			continue
		}
		coll := &collection{db: dumped.DB, name: dumped.Name, options: dumped.Options}
		if dumped.Relaxed {
			c.report(Finding{Kind: unrestorable, Severity: finding.Error, Namespace: coll.namespace(),
				Summary: "mongorestore cannot read its metadata, in which a date is not in canonical Extended JSON."})
		}
		c.reportVerdict(t.restoreCollection(coll), Finding{Namespace: coll.namespace(),
			Summary: "mongorestore stops at the collection's options.", Caution: "Mend its metadata, or restore with --noOptionsRestore."})
		for _, spec := range dumped.Indexes {
			ix := readIndex(spec)
			f := Finding{Namespace: coll.namespace(), Index: ix.Name, Summary: "mongorestore cannot create the index on " + ix.keyText() + "."}
			v := t.restoreIndex(coll, ix)
			f.Caution = "Mend the collection's metadata."
			if v.refusal != "" && !ix.IsID() {
				c.suggest(&f, t, coll, ix, nil)
				f.Caution = strings.TrimSpace("Take it out of the metadata or restore with --noIndexRestore, and create it afterwards. " + f.Caution)
			}
			c.reportVerdict(v, f)
		}
	}
	for _, r := range slices.SortedFunc(maps.Keys(d.Refusals), func(a, b dump.Refusal) int {
		return cmp.Or(cmp.Compare(a.DB, b.DB), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Reason, b.Reason))
	}) {
		if c.scope.collection(r.DB, r.Name) {
			c.report(Finding{Kind: unrestorable, Severity: finding.Error, Namespace: r.DB + "." + r.Name, Summary: "mongorestore --oplogReplay stops, as " + r.Reason + "."})
		}
	}
}

func (c *checker) reportVerdict(v verdict, f Finding) {
	if v.unknown {
		c.gaps = append(c.gaps, lacking(f.Namespace))
	}
	if v.refusal != "" {
		f.Kind, f.Severity, f.Values = unrestorable, finding.Error, []finding.Value{{Name: "error", Value: captured.Text(v.refusal)}}
		c.report(f)
	}
}

// inspection holds a dump's documents against the dump's own definitions.
type inspection struct {
	validator func(bsonx.Doc) (bool, error)
	invalid   sample
	keyed     []*inspectedIndex
}

type inspectedIndex struct {
	index
	// label is its position in the survey.
	label string
	keys  func(bsonx.Doc) ([][]byte, error)
	// duplicates have the key of an earlier document, and the unindexable can have none.
	duplicates, unindexable sample
}

// inspectAll prepares an audit.
func (s *survey) inspectAll(t *tally) {
	if t.timeSeries() || t.undescribed {
		return
	}
	validator := bsonx.Nested(t.option("validator"))
	if bsonx.Len(validator) > 0 && bsonx.Text(t.option("validationLevel")) != "off" && bsonx.Text(t.option("validationAction")) != "warn" {
		// The trial of the options reports one that does not compile.
		t.validator, _ = server.CompileFilter(validator, bsonx.Nested(t.option("collation")))
	}
	if slices.ContainsFunc(t.indexes, func(ix index) bool { return ix.Unique && ix.Kind() != "" }) {
		s.gaps = append(s.gaps, lacking(t.namespace()))
	}
	id := new(bsonx.Builder).Add("key", bsonx.Object("_id", bsonx.Int32(1))).Add("name", bsonx.String(mongo.IDIndex)).
		Add("unique", bsonx.Bool(true)).Add("sparse", bsonx.Bool(true)).Add("collation", t.option("collation"))
	s.inspectKeys(t, slices.DeleteFunc(append([]index{readIndex(id.Doc())}, t.indexes...), func(ix index) bool {
		return !ix.Unique && bsonx.Len(ix.Key) == 1 && ix.Kind() != mongo.HashedIndex
	}))
}

// uniqueToBuild returns the unique indexes that some member may lack. A line that creates one fails if the dump has duplicates.
func uniqueToBuild(want *collection, members []*state) []index {
	return slices.DeleteFunc(slices.Clone(want.indexes), func(ix index) bool {
		return !ix.Unique || !slices.ContainsFunc(members, func(st *state) bool {
			got := st.collections[want.namespace()]
			return got != nil && !slices.ContainsFunc(got.indexes, func(other index) bool { return len(changes(ix.normal(), other.normal(), false)) == 0 })
		})
	})
}

func (s *survey) inspectKeys(t *tally, indexes []index) {
	for _, ix := range indexes {
		mended, _ := ix.mended()
		keys, err := server.CompileIndex(mended.Document)
		if err != nil {
			// The trial of the definition reports it.
			continue
		}
		inspected := &inspectedIndex{index: ix, label: strconv.Itoa(len(s.inspected)), keys: keys}
		t.keyed, s.inspected = append(t.keyed, inspected), append(s.inspected, inspected)
	}
}

var keySeed = maphash.MakeSeed()

func (s *survey) inspect(t *tally, doc bsonx.Doc) error {
	if t.validator != nil {
		if valid, err := t.validator(doc); err != nil {
			t.validator, s.gaps = nil, append(s.gaps, lacking(t.namespace()))
		} else if !valid {
			t.invalid.add(bsonx.Get(doc, "_id"))
		}
	}
	for _, ix := range t.keyed {
		keys, err := ix.keys(doc)
		if err != nil || ix.hashesArray(doc) {
			ix.unindexable.add(bsonx.Get(doc, "_id"))
		}
		for i := 0; i < len(keys) && ix.Unique; i++ {
			// Among a billion keys, one hash of 64 bits would often repeat by chance.
			f := fingerprint{namespace: ix.label, id: bsonx.Get(doc, "_id"), content: xxhash.Sum64(keys[i]), exact: maphash.Bytes(keySeed, keys[i]), byContent: true}
			if err := s.keys.add(f); err != nil {
				return err
			}
		}
	}
	return nil
}

// hashesArray reports whether a hashed index meets an array in a document, which it refuses.
func (ix index) hashesArray(doc bsonx.Doc) bool {
	if ix.Kind() != mongo.HashedIndex || ix.filter() != nil {
		return false
	}
	for path := range bsonx.Fields(ix.Key) {
		v := bsonx.Document(doc)
		for step := range strings.SplitSeq(path, ".") {
			v = bsonx.Get(bsonx.Nested(v), step)
			if v.Type == bsonx.TypeArray {
				return true
			}
		}
	}
	return false
}

func (s *survey) findDuplicates() error {
	for n := 0; n < partitions && len(s.inspected) > 0; n++ {
		seen := map[string]bool{}
		err := s.keys.each(n, func(f fingerprint) {
			key := f.key()
			if seen[key] {
				position, _ := strconv.Atoi(f.namespace)
				s.inspected[position].duplicates.add(f.id)
			}
			seen[key] = true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// auditDocuments reports the documents at which a restore would fail.
func (c *checker) auditDocuments(t *tally) {
	report := func(s sample, index, summary, caution string) {
		if s.documents > 0 {
			c.report(Finding{Kind: unrestorable, Severity: finding.Error, Namespace: t.namespace(), Index: index,
				Summary: fmt.Sprintf("%s: %d.", summary, s.documents), Values: s.values(), Caution: caution})
		}
	}
	report(t.invalid, "", "Documents that the collection's validator refuses", "mongorestore skips them and still succeeds, unless it is given --bypassDocumentValidation.")
	for _, ix := range t.keyed {
		caution := "mongorestore stops at the index. Restore with --noIndexRestore, mend the documents, and then create the indexes."
		if ix.IsID() {
			caution = "mongorestore keeps the first of each and still succeeds."
		}
		report(ix.duplicates, ix.Name, "Keys that repeat an earlier document's under this unique index", caution)
		report(ix.unindexable, ix.Name, "Documents with arrays that this index cannot hold", caution)
	}
}
