package plan

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/collation"
	"github.com/mongosleuth/mongosleuth/server/internal/enginetest"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/order"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
)

// TestScripts builds indexes over "docs", and shows for the options of each
// "find" which index is read and the documents that its ranges hold, in order.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var c collection
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			var out strings.Builder
			for line := range strings.SplitSeq(d.Input, "\n") {
				spec := enginetest.Case{Spec: enginetest.Parse(t, line)}
				var text string
				var err error
				switch d.Cmd {
				case "docs":
					c.docs = append(c.docs, spec.Spec)
				case "index":
					err = c.index(spec)
				default:
					text, err = c.find(spec)
				}
				if err != nil {
					text = fmt.Sprintf("error %d", errs.CodeOf(err))
				}
				if text != "" {
					fmt.Fprintf(&out, "%s → %s\n", line, text)
				}
			}
			return out.String()
		})
	})
}

type collection struct {
	docs       []bsonx.Doc
	candidates []Candidate
	// entries are, for each candidate, its keys in order, each followed by a byte for its document.
	entries [][][]byte
}

func (c *collection) index(spec enginetest.Case) error {
	flag := func(name string) bool { return bsonx.Truthy(bsonx.Get(spec.Spec, name)) }
	ix, err := NewIndex(mongo.IndexSpec{
		Name: bsonx.Text(bsonx.Get(spec.Spec, "name")), Key: spec.Field("key"), Partial: spec.Field("partial"),
		Unique: flag("unique"), Sparse: flag("sparse"), Hidden: flag("hidden"), Collation: spec.Field("collation"),
	})
	if err != nil {
		return err
	}
	candidate, entries := Candidate{Index: ix}, [][]byte(nil)
	for i, doc := range c.docs {
		keys, multikey, err := ix.Keys(doc)
		if err != nil {
			return err
		}
		candidate.Multikey |= multikey
		for _, key := range keys {
			entries = append(entries, append(key, byte(i)))
		}
	}
	slices.SortFunc(entries, bytes.Compare)
	c.candidates, c.entries = append(c.candidates, candidate), append(c.entries, entries)
	return nil
}

func (c *collection) find(spec enginetest.Case) (string, error) {
	collator, _ := collation.Parse(spec.Field("collation"))
	env := &expr.Env{Collator: collator}
	filter, err := query.Compile(spec.Field("filter"), env)
	if err != nil {
		return "", err
	}
	sort, _ := order.Compile(spec.Field("sort"), env)
	p, err := Choose(Query{filter, sort, bsonx.Get(spec.Spec, "hint"), spec.Field("min"), spec.Field("max"), collator, nil}, c.candidates)
	var parts []string
	for _, scan := range p.Scans {
		parts = append(parts, fmt.Sprintf("%s%d", c.candidates[scan.Candidate].Index.Name, c.read(scan)))
	}
	if parts == nil {
		parts = []string{"collection"}
	}
	if p.Reverse {
		parts = append(parts, "backwards")
	}
	if !p.Sorted {
		parts = append(parts, "then sort")
	}
	return strings.Join(parts, ", "), err
}

func (c *collection) read(scan Scan) (docs []byte) {
	for _, r := range scan.Ranges {
		for _, entry := range c.entries[scan.Candidate] {
			if bytes.Compare(r.Low, entry) <= 0 && bytes.Compare(entry, r.High) < 0 {
				docs = append(docs, entry[len(entry)-1])
			}
		}
	}
	return docs
}

func TestKeyValue(t *testing.T) {
	ix, _ := NewIndex(mongo.IndexSpec{Key: enginetest.Parse(t, `{a.b: -1, c: 1}`)})
	doc := enginetest.Parse(t, `{a: [{b: 1}, {b: "x"}, {b: 1.0}]}`)
	keys, multikey, err := ix.Keys(doc)
	if len(keys) != 2 || multikey != 1 || err != nil {
		t.Fatalf("got %d keys, multikey %b, %v", len(keys), multikey, err)
	}
	if got := enginetest.Format(bsonx.Document(ix.KeyValue(doc, keys[0]))); got != `{a.b: "x", c: null}` {
		t.Errorf("got %s", got)
	}
}
