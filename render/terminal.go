package render

import (
	"bytes"
	"io"
	"strings"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/pkg/twwidth"
	"github.com/olekukonko/tablewriter/renderer"
	"github.com/olekukonko/tablewriter/tw"

	"github.com/mongosleuth/mongosleuth/internal/plain"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

const (
	terminalWidth = 80
	columnGap     = "  "
	narrowest     = 8
)

var toneCodes = map[tone]string{toneError: "1;31", toneWarning: "1;33", toneInfo: "36", toneGood: "32"}

// terminal draws a page in 80 columns.
type terminal struct {
	out   bytes.Buffer
	color bool
	// indent is set below the heading of an item.
	indent string
}

func drawTerminal(w io.Writer, p *page, color bool) error {
	t := &terminal{color: color}
	t.wrapped("", "", p.title, "1")
	t.wrapped("", "", p.subtitle, "")
	for i, b := range p.blocks {
		underHeading := i > 0 && p.blocks[i-1].Heading != nil
		joined := b.Paragraph != nil && b.Paragraph.Joined
		if t.out.Len() > 0 && (b.Heading != nil || t.indent == "" && !underHeading && !joined) {
			t.out.WriteByte('\n')
		}
		if err := t.block(b); err != nil {
			return err
		}
	}
	_, err := t.out.WriteTo(w)
	return err
}

func (t *terminal) block(b block) error {
	switch {
	case b.Heading != nil && b.Heading.Item:
		t.indent = "  "
		t.wrapped("", "    ", b.Heading.Text, toneCodes[b.Heading.Tone])
	case b.Heading != nil:
		t.indent = ""
		t.wrapped("", "", "== "+b.Heading.Text, "1")
	case b.Paragraph != nil:
		t.wrapped(t.indent, t.indent, labelled(b.Paragraph.Label, b.Paragraph.Text), toneCodes[b.Paragraph.Tone])
	case b.Command != nil:
		t.command(b.Command)
	case b.List != nil:
		t.wrapped(t.indent, t.indent, labelled(b.List.Label, ""), "")
		for _, item := range b.List.Items {
			t.wrapped(t.indent+"- ", t.indent+"  ", item, "")
		}
	case b.Table != nil:
		return t.table(b.Table)
	}
	return nil
}

func labelled(label, text string) string { return words.When(label != "", "%s: ", label) + text }

// command lets text that is not for a shell run past the margin, since a break
// would be copied with it.
func (t *terminal) command(c *command) {
	text, indent := plain.Text(c.Text), t.indent+"  "
	if line := t.indent + labelled(plain.Text(c.Label), text); twwidth.Width(line) <= terminalWidth {
		t.out.WriteString(line + "\n")
		return
	}
	if c.Shell {
		t.out.WriteString(foldShell(labelled(plain.Text(c.Label), text), t.indent) + "\n")
		return
	}
	t.wrapped(t.indent, t.indent, labelled(c.Label, ""), "")
	t.out.WriteString(indent + text + "\n")
}

func (t *terminal) wrapped(first, rest, text, code string) {
	lead := first
	for _, line := range wrap(plain.Text(text), terminalWidth-len(rest)) {
		t.out.WriteString(lead + t.paint(line, code) + "\n")
		lead = rest
	}
}

func (t *terminal) paint(s, code string) string {
	if !t.color || code == "" {
		return s
	}
	return "\x1b[" + code + "m" + s + "\x1b[0m"
}

func (t *terminal) table(tab *table) error {
	widths := fitColumns(tab, terminalWidth-len(t.indent))
	header := make([]cell, len(tab.Columns))
	align := make(tw.Alignment, len(tab.Columns))
	for i, c := range tab.Columns {
		header[i], align[i] = text(strings.ToUpper(c.Title)), tw.AlignLeft
		if c.Numeric {
			align[i] = tw.AlignRight
		}
	}
	var drawn strings.Builder
	writer := tablewriter.NewTable(&drawn,
		tablewriter.WithRenderer(renderer.NewBlueprint(tw.Rendition{
			Borders:  tw.BorderNone,
			Settings: tw.Settings{Separators: tw.SeparatorsNone, Lines: tw.LinesNone},
		})),
		tablewriter.WithPadding(tw.Padding{Right: columnGap, Overwrite: true}),
		tablewriter.WithTrimSpace(tw.Off),
		tablewriter.WithRowAutoWrap(tw.WrapNone),
		tablewriter.WithAlignment(align),
	)
	rows := tab.Rows
	if !tab.Bare {
		rows = append([][]cell{header}, rows...)
	}
	for _, row := range rows {
		texts := make([]string, len(row))
		for i, c := range row {
			lines := wrap(plain.Text(c.Text), widths[i])
			if tab.Columns[i].OneLine {
				lines = []string{shorten(plain.Text(c.Text), widths[i])}
			}
			for n, line := range lines {
				lines[n] = t.paint(line, toneCodes[c.Tone])
			}
			texts[i] = strings.Join(lines, "\n") + strings.Repeat(" ", max(0, tab.Columns[i].Width-twwidth.Width(c.Text)))
		}
		if err := writer.Append(texts); err != nil {
			return err
		}
	}
	if err := writer.Render(); err != nil {
		return err
	}
	for line := range strings.Lines(drawn.String()) {
		t.out.WriteString(strings.TrimRight(t.indent+line, " \n") + "\n")
	}
	return nil
}

// fitColumns narrows the widest text columns until the table fits. It breaks words only if nothing else helps.
func fitColumns(tab *table, available int) []int {
	widths, longestWords := make([]int, len(tab.Columns)), make([]int, len(tab.Columns))
	excess := len(columnGap)*(len(widths)-1) - available
	for i, c := range tab.Columns {
		widths[i], longestWords[i] = c.Width, c.Width
		if !tab.Bare {
			widths[i] = max(c.Width, twwidth.Width(c.Title))
		}
		for _, row := range tab.Rows {
			text := plain.Text(row[i].Text)
			widths[i] = min(available, max(widths[i], twwidth.Width(text)))
			for word := range strings.FieldsSeq(words.When(!c.OneLine, "%s", text)) {
				longestWords[i] = max(longestWords[i], twwidth.Width(word))
			}
		}
		excess += widths[i]
	}
	for _, least := range [][]int{longestWords, make([]int, len(widths))} {
		for ; excess > 0; excess-- {
			widest := -1
			for i, c := range tab.Columns {
				if !c.Numeric && widths[i] > max(narrowest, least[i]) && (widest < 0 || widths[i] > widths[widest]) {
					widest = i
				}
			}
			if widest < 0 {
				break
			}
			widths[widest]--
		}
	}
	return widths
}
