package render

import (
	"cmp"
	"slices"
	"strings"

	"github.com/olekukonko/tablewriter/pkg/twwidth"
)

// wrap breaks text at spaces, and within a word that is longer than a line.
func wrap(text string, width int) []string {
	var lines []string
	text = strings.TrimSpace(text)
	for text != "" {
		end, space, used := len(text), 0, 0
		for i, r := range text {
			if r == ' ' && !beginsWithUnit(text[i+1:]) {
				space = i
			}
			used += twwidth.Width(string(r))
			if used > width && i > 0 {
				end = cmp.Or(space, i)
				break
			}
		}
		lines = append(lines, strings.TrimRight(text[:end], " "))
		text = strings.TrimLeft(text[end:], " ")
	}
	return lines
}

// beginsWithUnit reports whether text begins with a unit of time, which belongs on the line of its number.
func beginsWithUnit(text string) bool {
	word, _, _ := strings.Cut(text[:min(len(text), len("min. "))], " ")
	return slices.Contains([]string{"µs", "ms", "s", "min", "h"}, strings.TrimRight(word, ".,;:)"))
}

// shorten ends a text that is wider than width with an ellipsis.
func shorten(text string, width int) string {
	if twwidth.Width(text) <= width {
		return text
	}
	used := 0
	for i, r := range text {
		used += twwidth.Width(string(r))
		if used >= width {
			return text[:i] + "…"
		}
	}
	return text
}

// foldShell continues a POSIX command line with backslashes so that it fits the
// terminal and means the same. It breaks before a flag, else between words, else
// within one, but never inside quotes.
func foldShell(text, indent string) string {
	const margin = terminalWidth - len(` \`)
	var folded strings.Builder
	for line := indent + text; ; {
		flag, space, within := shellBreaks(line, margin)
		switch {
		case twwidth.Width(line) <= terminalWidth || within == 0:
			return folded.String() + line
		case space > 0:
			at := cmp.Or(flag, space)
			folded.WriteString(line[:at] + " \\\n")
			line = indent + "  " + line[at+1:]
		default:
			folded.WriteString(line[:within] + "\\\n")
			line = line[within:]
		}
	}
}

// shellBreaks returns the last offset of each kind of break up to the margin, or 0.
// If there is none, it returns the first one past the margin.
func shellBreaks(line string, margin int) (flag, space, within int) {
	start, used := len(line)-len(strings.TrimLeft(line, " ")), 0
	var quoted, escaped bool
	for i, r := range line {
		if used > margin && within > 0 {
			break
		}
		if i > start && !quoted && !escaped {
			within = i
			if r == ' ' {
				space = i
			}
			if strings.HasPrefix(line[i:], " --") {
				flag = i
			}
		}
		quoted = quoted != (r == '\'' && !escaped)
		escaped = r == '\\' && !quoted && !escaped
		used += twwidth.Width(string(r))
	}
	return flag, space, within
}
