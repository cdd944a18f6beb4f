package render

import (
	"cmp"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// indexRules are the rules whose findings are about a collection's indexes or TTLs.
var indexRules = []string{"index-lost", "ttl-not-expiring", "index-option-type"}

// troubledCollections are those whose indexes or TTLs are not as they should be.
func troubledCollections(r *analyze.Report) []analyze.Collection {
	named := map[string]bool{}
	for _, f := range r.Findings {
		named[f.Namespace] = named[f.Namespace] || slices.Contains(indexRules, f.Rule)
	}
	return slices.DeleteFunc(slices.Clone(r.Collections), func(c analyze.Collection) bool { return !named[c.Namespace] })
}

func layoutCollections(p *page, title string, collections []analyze.Collection) {
	if len(collections) == 0 {
		return
	}
	p.section(title)
	p.say("", "Each cell is observed / expected. Expected figures come from replay, the dump and the indexes declared; + means there may be more, and - is unknown.")
	columns := []column{
		{Title: "Namespace"}, {Title: "Ops", Numeric: true}, {Title: "Documents", Numeric: true},
		{Title: "Indexes", Numeric: true}, {Title: "TTLs", Numeric: true}, {Title: "Overdue", Numeric: true},
	}
	addTable(p, columns, collections, func(c analyze.Collection) []cell {
		return []cell{
			text(c.Namespace), count(c.Operations), beside(known(c.Observed.Documents), known(c.Expected.Documents)),
			beside(indexCount(c.Observed, false), indexCount(c.Expected, false)),
			beside(indexCount(c.Observed, true), indexCount(c.Expected, true)),
			beside(known(c.Observed.Overdue), known(c.Expected.Overdue)),
		}
	})
	if p.roomy {
		layoutIndexes(p, collections)
	}
}

func beside(observed, expected cell) cell {
	return cell{Text: observed.Text + " / " + expected.Text, Order: max(observed.Order, expected.Order)}
}

func known(c *analyze.Count) cell {
	if c == nil {
		return unknown
	}
	shown := count(c.Value)
	if c.Partial {
		shown.Text += "+"
	}
	return shown
}

// indexCount has a + where the collection may have more.
func indexCount(state analyze.CollectionState, onlyTTL bool) cell {
	n := 0
	for _, index := range state.Indexes {
		if !onlyTTL || index.ExpireAfterSeconds != nil {
			n++
		}
	}
	if n == 0 && !state.IndexesComplete {
		return unknown
	}
	return known(&analyze.Count{Value: int64(n), Partial: !state.IndexesComplete})
}

type indexRow struct {
	namespace string
	analyze.Index
	observed, expected cell
}

func layoutIndexes(p *page, collections []analyze.Collection) {
	var rows []indexRow
	for _, c := range collections {
		first := len(rows)
		for _, index := range c.Expected.Indexes {
			row := indexRow{c.Namespace, index, unknown, text(string(index.Basis))}
			if c.Observed.IndexesComplete {
				row.observed = cell{Text: "missing", Tone: toneError}
			}
			rows = append(rows, row)
		}
		for _, index := range c.Observed.Indexes {
			if i := slices.IndexFunc(rows[first:], func(r indexRow) bool { return r.Name == index.Name }); i >= 0 {
				rows[first+i].observed = text("present")
			} else {
				rows = append(rows, indexRow{c.Namespace, index, text("present"), unknown})
			}
		}
	}
	columns := []column{{Title: "Namespace"}, {Title: "Index"}, {Title: "Key", Code: true}, {Title: "Options"}, {Title: "Observed"}, {Title: "Expected from"}}
	addTable(p, columns, rows, func(r indexRow) []cell {
		return []cell{text(r.namespace), text(r.Name), text(r.Key), text(cmp.Or(indexOptions(r.Index), "-")), r.observed, r.expected}
	})
}

func indexOptions(index analyze.Index) string {
	var ttl string
	if index.ExpireAfterSeconds != nil {
		ttl = "TTL " + number(*index.ExpireAfterSeconds) + " s"
	}
	return words.Join(", ", words.When(index.Unique, "unique"), words.When(index.Sparse, "sparse"), words.When(index.Partial, "partial"), ttl)
}
