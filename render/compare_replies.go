package render

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/compare"
)

func layoutReplyChanges(p *page, rows []compare.Reply) {
	columns := []column{changeColumn, {Title: "Shape", Code: true}, beforeColumn, afterColumn, {Title: "Unjudged", Numeric: true, Optional: true}}
	addTableSection(p, "Replies that differ from the recording", columns, rows, func(r compare.Reply) []cell {
		return []cell{verdict(r.Verdict), text(briefShape(r.Namespace, r.Shape)), count(r.Before), count(r.After), count(r.Unjudged)}
	})
	p.list("First differences", firstDifferences(fitting(p, rows)))
}

func firstDifferences(rows []compare.Reply) (firsts []string) {
	for _, r := range rows {
		if d := r.First; d != nil {
			values := "replayed " + shownValue(d.Replayed)
			if r.Earlier != nil {
				values = fmt.Sprintf("before %s, after %s", shownValue(r.Earlier.Replayed), shownValue(d.Replayed))
			}
			firsts = append(firsts, fmt.Sprintf("%s, frame %d, at %s: recorded %s, %s", r.Namespace, d.Frame, d.Path, shownValue(d.Recorded), values))
		}
	}
	return firsts
}
