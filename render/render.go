package render

import (
	"cmp"
	"encoding/json"
	"io"
	"path/filepath"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
	"github.com/mongosleuth/mongosleuth/analyze/restore"
)

// Format is an output format, by its name on the command line.
type Format string

// The formats.
const (
	Table     Format = "table"
	JSON      Format = "json"
	JSONLines Format = "jsonl"
	CSV       Format = "csv"
	HTML      Format = "html"
	Markdown  Format = "markdown"
)

var otherExtensions = map[string]Format{"md": Markdown, "htm": HTML, "ndjson": JSONLines}

// FormatOf returns the format that a file name suggests, which may be no known one.
func FormatOf(path string) Format {
	extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
	return cmp.Or(otherExtensions[extension], Format(extension))
}

// PassedAround reports whether the format is made for sharing, and so is redacted by default.
func (f Format) PassedAround() bool { return f == HTML || f == Markdown }

// Style is how to render a result.
type Style struct {
	Format Format
	Color  bool
	// Redacted says that the result's values are pseudonyms.
	Redacted bool
	// Full adds what the short form of an analysis or a comparison leaves out. HTML and JSON always have it.
	Full bool
}

// writeJSON writes a value as JSON, on one line if indent is empty.
func writeJSON(w io.Writer, value any, indent string) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	return encoder.Encode(value)
}

// textRoom is how many rows a table has in a terminal or a pull request.
const textRoom = 20

// Write writes a report, a comparison, a restore check, a change, a rule or a list of rules.
func Write(w io.Writer, result any, style Style) error {
	if change, ok := result.(analyze.Change); ok {
		return writeChange(w, change, style)
	}
	if style.Format == JSON {
		return writeJSON(w, result, "  ")
	}
	build := func(room int) *page {
		p := &page{room: room, roomy: style.Format == HTML}
		_, compares := result.(*compare.Result)
		short := !style.Full && !p.roomy
		if r, ok := result.(*analyze.Report); ok && r.Replay.Run == nil && short {
			p = shortReport(r)
		} else {
			p.short = short && compares
			layout(p, result)
		}
		if style.Redacted && (!short || !compares || p.showsPseudonym()) {
			p.section("Redaction")
			p.say("", "Document values, field names that are data and server error texts are shown as pseudonyms, such as ~3fa91c07d2e4. "+
				"Equal values have equal pseudonyms within this report.")
		}
		return p
	}
	switch style.Format {
	case HTML:
		return drawHTML(w, build)
	case Markdown:
		return drawMarkdown(w, build(textRoom))
	default:
		return drawTerminal(w, build(textRoom), style.Color)
	}
}

func layout(p *page, result any) {
	switch r := result.(type) {
	case *analyze.Report:
		switch run := r.Replay.Run; {
		case run == nil:
			layoutAnalysis(p, r)
		case run.DryRun:
			layoutDryRun(p, r)
		default:
			layoutReplayRun(p, r)
		}
	case *compare.Result:
		layoutComparison(p, r)
	case *restore.Result:
		layoutRestoreCheck(p, r)
	case analyze.Rule:
		layoutRule(p, r)
	default:
		layoutRuleList(p, r.([]analyze.Rule))
	}
}
