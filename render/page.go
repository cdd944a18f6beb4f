package render

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/internal/words"
)

// page is a result, laid out but not yet drawn. All its text is untrusted.
type page struct {
	title, subtitle string
	blocks          []block
	// room is how many rows a long table or list may show.
	room int
	// roomy is set where there is space for charts and optional columns.
	roomy bool
	// short is set on the short form of an analysis or a comparison.
	short bool
}

// block is one part of a page. Exactly one field is set.
type block struct {
	Heading   *heading
	Paragraph *paragraph
	Command   *command
	List      *list
	Table     *table
	Charts    *charts
}

// tone is the emphasis of a piece of text. The first three are the severities.
type tone string

const (
	toneError   tone = "error"
	toneWarning tone = "warning"
	toneInfo    tone = "info"
	toneGood    tone = "good"
)

type heading struct {
	Text string
	// Item is set for the heading of one item within a section, such as a finding.
	Item   bool
	Tone   tone
	Anchor string
}

type paragraph struct {
	Label, Text string
	// Tone makes the paragraph stand out.
	Tone tone
	// Joined is set if no empty line comes before it in a terminal.
	Joined bool
}

// command is text to be copied, which is never cut.
type command struct {
	Label, Text string
	// Shell is set for a POSIX command line, which can be continued with a backslash.
	Shell bool
}

type list struct {
	Label string
	Items []string
}

type table struct {
	Columns []column
	Rows    [][]cell
	// Bare tables explain themselves, and have no header in a terminal.
	Bare bool
}

type column struct {
	Title   string
	Numeric bool
	// Optional columns appear only on a roomy page.
	Optional bool
	// Code columns hold query shapes or values, in a fixed-width font.
	Code bool
	// OneLine columns are cut in a terminal, rather than wrapped.
	OneLine bool
	// Width is the least width in a terminal, by which several tables line up.
	Width int
}

type cell struct {
	Text string
	// Order is what a numeric column sorts by.
	Order float64
	Tone  tone
	// Link is the anchor of a heading.
	Link string
}

func (p *page) add(b block) { p.blocks = append(p.blocks, b) }

func (p *page) section(text string) { p.add(block{Heading: &heading{Text: text}}) }

func (p *page) item(text string, t tone, anchor string) {
	p.add(block{Heading: &heading{Text: text, Item: true, Tone: t, Anchor: anchor}})
}

// say adds a paragraph, unless text is empty.
func (p *page) say(label, text string) {
	if text != "" {
		p.add(block{Paragraph: &paragraph{Label: label, Text: text}})
	}
}

func (p *page) sayf(format string, args ...any) { p.say("", fmt.Sprintf(format, args...)) }

// command adds text to be copied, unless it is empty.
func (p *page) command(c command) {
	if c.Text != "" {
		p.add(block{Command: &c})
	}
}

// list adds a list, if it has items.
func (p *page) list(label string, items []string) {
	if len(items) == 0 {
		return
	}
	shown := essential(p, items)
	p.add(block{List: &list{label, shown}})
	p.more(len(items) - len(shown))
}

// listSection adds a list under a heading of its own, if it has items.
func (p *page) listSection(title string, items []string) {
	if len(items) > 0 {
		p.section(title)
		p.list("", items)
	}
}

// addTable adds a table with a row for each of the first items, if there are any.
func addTable[T any](p *page, columns []column, items []T, row func(T) []cell) {
	if len(items) == 0 {
		return
	}
	t := &table{Columns: shownColumns(p, columns, columns)}
	for _, item := range fitting(p, items) {
		t.Rows = append(t.Rows, shownColumns(p, columns, row(item)))
	}
	p.add(block{Table: t})
	p.more(len(items) - len(t.Rows))
}

// addExcerpt adds a section with a table of all the items, which are some of total. Its heading says so.
func addExcerpt[T any](p *page, title string, total int, t table, items []T, row func(T) []cell) {
	if len(items) == 0 {
		return
	}
	p.section(title + words.When(len(items) < total, " (%d of %s)", len(items), number(total)))
	for _, item := range items {
		t.Rows = append(t.Rows, shownColumns(p, t.Columns, row(item)))
	}
	t.Columns = shownColumns(p, t.Columns, t.Columns)
	p.add(block{Table: &t})
}

// addTableSection adds a table under a heading of its own, if there are any items.
func addTableSection[T any](p *page, title string, columns []column, items []T, row func(T) []cell) {
	if len(items) > 0 {
		p.section(title)
		addTable(p, columns, items, row)
	}
}

func shownColumns[T any](p *page, columns []column, row []T) []T {
	var shown []T
	for i, c := range columns {
		if p.roomy || !c.Optional {
			shown = append(shown, row[i])
		}
	}
	return shown
}

func fitting[T any](p *page, items []T) []T { return atMost(p.room, items) }

func atMost[T any](n int, items []T) []T { return items[:min(len(items), n)] }

// essential cuts items only on a roomy page, whose size is bounded.
func essential[T any](p *page, items []T) []T {
	if p.roomy {
		return fitting(p, items)
	}
	return items
}

func (p *page) more(n int) {
	if n > 0 {
		p.sayf("… and %s more: --format json has all.", number(int64(n)))
	}
}
