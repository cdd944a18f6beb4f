package render

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/plain"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// writeChange writes one line to say that a finding arose or ended: for a terminal
// or a log, or as an object if the format is [JSONLines].
func writeChange(w io.Writer, change analyze.Change, style Style) error {
	f := change.Finding
	if style.Format == JSONLines {
		line := struct {
			Event string `json:"event"`
			finding.Finding
		}{"arose", f}
		if change.Ended {
			line.Event = "ended"
		}
		return writeJSON(w, line, "")
	}
	label, t, detail := string(f.Severity), tone(f.Severity), f.Summary
	if change.Ended {
		label, t = "ended", toneGood
		if f.Count == 1 {
			f.Unit = strings.TrimSuffix(strings.NewReplacer("replies", "reply", "indexes", "index").Replace(f.Unit), "s")
		}
		detail = fmt.Sprintf("%s %s in %s.", number(f.Count), f.Unit, words.Duration(f.Last.Sub(f.First)))
	}
	if f.Accepted {
		detail += " Accepted by the configuration."
	}
	label = (&terminal{color: style.Color}).paint(fmt.Sprintf("%-7s", label), toneCodes[t])
	_, err := fmt.Fprintf(w, "%s %s %s\n", f.Last.UTC().Format(time.RFC3339), label, plain.Text(f.Rule+": "+f.Subject+": "+detail))
	return err
}
