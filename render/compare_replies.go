package render

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/compare"
)

func layoutReplyChanges(p *page, rows []compare.Reply) {
	columns := []column{changeColumn, {Title: "Shape", Code: true}, beforeColumn, afterColumn}
	addTableSection(p, "Replies that differ from the recording", columns, rows, func(r compare.Reply) []cell {
		return []cell{verdict(r.Verdict), text(briefShape(r.Namespace, r.Shape)), count(r.Before), count(r.After)}
	})
	var firsts []string
	for _, r := range fitting(p, rows) {
		if d := r.First; d != nil {
			firsts = append(firsts, fmt.Sprintf("%s, frame %d, at %s: recorded %s, replayed %s", r.Namespace, d.Frame, d.Path, d.Recorded, d.Replayed))
		}
	}
	p.list("First differences", firsts)
}
