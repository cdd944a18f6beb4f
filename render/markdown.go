package render

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/plain"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// markdownEscaper also defuses what code hosts act on by themselves: bare
// URLs, @mentions and #references, which a word joiner keeps from matching.
var markdownEscaper = strings.NewReplacer(
	`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "|", `\|`, "~", `\~`, "$", `\$`,
	"<", "&lt;", ">", "&gt;", "&", "&amp;",
	"://", ":&#8288;//", "www.", "www&#8288;.", "@", "@&#8288;", "#", `\#&#8288;`,
)

func escapeMarkdown(s string) string { return markdownEscaper.Replace(plain.Text(s)) }

func drawMarkdown(w io.Writer, p *page) error {
	var out bytes.Buffer
	fmt.Fprintf(&out, "## %s\n\n%s\n", escapeMarkdown(p.title), escapeMarkdown(p.subtitle))
	for _, b := range p.blocks {
		out.WriteByte('\n')
		switch {
		case b.Heading != nil && b.Heading.Item:
			fmt.Fprintf(&out, "#### %s\n", escapeMarkdown(b.Heading.Text))
		case b.Heading != nil:
			fmt.Fprintf(&out, "### %s\n", escapeMarkdown(b.Heading.Text))
		case b.Paragraph != nil:
			fmt.Fprintf(&out, "%s%s\n", markdownLabel(b.Paragraph.Label, " "), escapeMarkdown(b.Paragraph.Text))
		case b.Command != nil:
			// Four spaces keep a text that starts with backticks from closing the fence.
			fmt.Fprintf(&out, "%s```\n    %s\n```\n", markdownLabel(b.Command.Label, "\n"), plain.Text(b.Command.Text))
		case b.List != nil:
			out.WriteString(markdownLabel(b.List.Label, "\n"))
			for _, item := range b.List.Items {
				fmt.Fprintf(&out, "- %s\n", escapeMarkdown(item))
			}
		case b.Table != nil:
			markdownTable(&out, b.Table)
		}
	}
	_, err := out.WriteTo(w)
	return err
}

func markdownLabel(label, after string) string {
	return words.When(label != "", "**%s:**%s", escapeMarkdown(label), after)
}

func markdownTable(out *bytes.Buffer, t *table) {
	rule := ""
	for _, c := range t.Columns {
		fmt.Fprintf(out, "| %s ", escapeMarkdown(c.Title))
		rule += "|---" + words.When(c.Numeric, ":")
	}
	fmt.Fprintf(out, "|\n%s|\n", rule)
	for _, row := range t.Rows {
		for _, c := range row {
			if c.Tone == toneError {
				fmt.Fprintf(out, "| **%s** ", escapeMarkdown(c.Text))
			} else {
				fmt.Fprintf(out, "| %s ", escapeMarkdown(c.Text))
			}
		}
		out.WriteString("|\n")
	}
}
