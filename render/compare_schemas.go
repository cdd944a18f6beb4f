package render

import (
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
)

func layoutIndexChanges(p *page, rows []compare.Index) {
	definition := func(index *analyze.Index) cell {
		if index == nil {
			return unknown
		}
		return text(index.Key + " " + indexOptions(*index))
	}
	columns := []column{changeColumn, {Title: "Index"}, {Title: "Before", Code: true}, {Title: "After", Code: true}}
	addTableSection(p, "Indexes and TTLs", columns, rows, func(i compare.Index) []cell {
		return []cell{verdict(i.Verdict), text(i.Namespace + " " + i.Name), definition(i.Before), definition(i.After)}
	})
}

func layoutValidatorChanges(p *page, rows []compare.Validator) {
	addTableSection(p, "Validators", []column{changeColumn, {Title: "What changed"}}, rows, func(v compare.Validator) []cell {
		return []cell{verdict(v.Verdict), text(v.Note)}
	})
}
