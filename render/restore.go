package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/restore"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

func layoutRestoreCheck(p *page, r *restore.Result) {
	layoutRestoreTitle(p, r)
	layoutLosses(p, r)
	layoutMembers(p, r.Members)
	layoutRestoredCollections(p, r)
	layoutTTLs(p, r)
	p.listSection("Notes", r.Notes)
}

func layoutRestoreTitle(p *page, r *restore.Result) {
	p.subtitle = fmt.Sprintf("%s (%s), audited alone", r.Actual.Name, r.Actual.Kind)
	if r.Expected != nil {
		p.subtitle = fmt.Sprintf("Expected: %s (%s). Actual: %s (%s).", r.Expected.Name, r.Expected.Kind, r.Actual.Name, r.Actual.Kind)
	}
	switch faults := r.AtLeast(finding.Error); {
	case faults > 0:
		p.title = "Restore check failed: " + words.Counted(faults, "error")
	case r.Unfinished != "":
		p.title = "Restore check unfinished"
	default:
		p.title = "Restore check passed"
	}
	p.say("Unfinished", r.Unfinished)
}

func layoutLosses(p *page, r *restore.Result) {
	shown := essential(p, r.Findings)
	defer p.more(len(r.Findings) - len(shown))
	for _, f := range shown {
		p.item(strings.TrimRight(fmt.Sprintf("%s %s: %s %s", f.Severity, f.Kind, f.Namespace, f.Index), ": "), tone(f.Severity), "")
		p.say("", f.Summary)
		// Behind mongos a finding can hold on some shards only.
		if len(r.Members) > 1 || len(r.Members) == 1 && !slices.Equal(f.Members, []string{r.Members[0].Address}) {
			p.say("On", strings.Join(f.Members, ", "))
		}
		p.list("", mapped(f.Values, func(v finding.Value) string { return v.Name + " " + v.Value.String() }))
		p.say("Caution", f.Caution)
		p.command(command{Label: "Fix in mongosh", Text: f.Fix})
	}
}

func layoutMembers(p *page, members []restore.Member) {
	columns := []column{{Title: "Address"}, {Title: "State"}, {Title: "TTL monitor"}}
	addTableSection(p, "Members", columns, members, func(m restore.Member) []cell {
		return []cell{text(m.Address), text(m.State), either(m.TTLMonitor, "on", "off")}
	})
}

// either shows a fact that may be unknown, and marks it when it is false.
func either(fact *bool, yes, no string) cell {
	switch {
	case fact == nil:
		return unknown
	case *fact:
		return text(yes)
	default:
		return cell{Text: no, Tone: toneError}
	}
}

// place names a collection, with its member where there are several.
func place(r *restore.Result, c restore.Collection) cell {
	if len(r.Members) > 1 {
		return text(c.Namespace + " on " + c.Member)
	}
	return text(c.Namespace)
}

func layoutRestoredCollections(p *page, r *restore.Result) {
	if len(r.Collections) == 0 {
		return
	}
	p.section("Collections")
	show := func(actual, _ cell) cell { return actual }
	if r.Expected != nil {
		p.say("", "Each cell is actual / expected; ~ marks an estimate, and - is unknown.")
		show = beside
	}
	documents := func(t restore.Totals) cell {
		if t.Live != nil {
			return text(number(*t.Live) + " live")
		}
		c := optional(t.Documents)
		if t.Estimated {
			c.Text = "~" + c.Text
		}
		return c
	}
	columns := []column{{Title: "Collection"}, {Title: "Documents", Numeric: true}, {Title: "Indexes", Numeric: true}, {Title: "Content"}}
	addTable(p, columns, r.Collections, func(c restore.Collection) []cell {
		return []cell{
			place(r, c), show(documents(c.Actual), documents(c.Expected)),
			show(optional(c.Actual.Indexes), optional(c.Expected.Indexes)), content(c),
		}
	})
}

func optional[N int | int64](n *N) cell {
	if n == nil {
		return unknown
	}
	return count(*n)
}

func content(c restore.Collection) cell {
	switch d := c.Content; {
	case d == nil:
		return text(cmp.Or(c.Actual.Hash, "not compared"))
	case d.Missing+d.Changed > 0:
		return cell{Text: "differs", Tone: toneError}
	case d.Extra > 0:
		return text("all there, and more")
	case d.Reordered > 0:
		return text("same data, other field order")
	case d.Expired > 0:
		return text("same, less " + number(d.Expired) + " expired")
	default:
		return cell{Text: "same", Tone: toneGood}
	}
}

func layoutTTLs(p *page, r *restore.Result) {
	type row struct {
		place cell
		restore.TTL
	}
	var rows []row
	for _, c := range r.Collections {
		rows = append(rows, mapped(c.TTLs, func(t restore.TTL) row { return row{place(r, c), t} })...)
	}
	columns := []column{
		{Title: "Collection"}, {Title: "Index"}, {Title: "Seconds", Numeric: true}, {Title: "Type"}, {Title: "State"},
		{Title: "Overdue", Numeric: true}, {Title: "Oldest by", Numeric: true},
	}
	addTableSection(p, "TTL indexes", columns, rows, func(t row) []cell {
		oldest := unknown
		if !t.Oldest.IsZero() {
			oldest = cell{Text: words.Duration(words.Seconds(float64(t.OldestSeconds))), Order: float64(t.OldestSeconds)}
		}
		return []cell{t.place, text(t.Index), count(t.Seconds), text(t.Type), either(t.Present, "present", "missing"), optional(t.Overdue), oldest}
	})
}
