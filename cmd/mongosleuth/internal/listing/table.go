package listing

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/mongosleuth/mongosleuth/internal/plain"
)

const (
	// A table measures its first rows, up to these bounds, before it prints any.
	measuredRows  = 1000
	measuredBytes = 4 << 20
	// maxColumnWidth keeps one long name from spreading every row. That name is still shown whole.
	maxColumnWidth = 48
)

// tableFormat aligns columns without holding the whole listing, which may never
// end: after the first rows, a column widens when a value needs it to.
type tableFormat struct {
	columns, bodies []column
	widths          []int
	// page holds the rows being measured, from the titles on, and pageBytes their bodies' size.
	page      []tableRow
	pageBytes int
	measuring bool
	used      bool
	scratch   []byte
}

type tableRow struct {
	cells  []string
	bodies []byte
}

func newTableFormat(columns []column, live bool) *tableFormat {
	f := &tableFormat{measuring: !live}
	var titles tableRow
	for _, c := range columns {
		if c.body {
			f.bodies = append(f.bodies, c)
		} else if c.title != "" {
			f.columns, f.widths = append(f.columns, c), append(f.widths, max(c.width, len(c.title)))
			titles.cells = append(titles.cells, c.title)
		}
	}
	f.page = append(f.page, titles)
	return f
}

func (f *tableFormat) row(dst []byte, r *row) []byte {
	next := tableRow{cells: make([]string, len(f.columns))}
	for i, c := range f.columns {
		next.cells[i] = "-"
		f.scratch = c.value(f.scratch[:0], r)
		if len(f.scratch) > 0 {
			next.cells[i] = plain.Text(string(f.scratch))
		}
		f.widths[i] = max(f.widths[i], min(utf8.RuneCountInString(next.cells[i]), maxColumnWidth))
	}
	for _, body := range f.bodies {
		f.scratch = body.value(f.scratch[:0], r)
		if len(f.scratch) > 0 {
			next.bodies = append(append(append(next.bodies, "  "+body.name+": "...), f.scratch...), '\n')
		}
	}
	f.page, f.pageBytes, f.used = append(f.page, next), f.pageBytes+len(next.bodies), true
	if f.measuring && len(f.page) <= measuredRows && f.pageBytes <= measuredBytes {
		return dst
	}
	f.measuring = false
	return f.end(dst)
}

// end prints the page. A table with no rows has no titles either.
func (f *tableFormat) end(dst []byte) []byte {
	if !f.used {
		return dst
	}
	for _, r := range f.page {
		for i, cell := range r.cells {
			padding := max(f.widths[i]-utf8.RuneCountInString(cell), 0)
			if f.columns[i].literal {
				dst, padding = appendSpaces(dst, padding), 0
			}
			dst = appendSpaces(append(dst, cell...), padding+2)
		}
		dst = append(append(bytes.TrimRight(dst, " "), '\n'), r.bodies...)
	}
	clear(f.page)
	f.page = f.page[:0]
	return dst
}

func appendSpaces(dst []byte, n int) []byte { return append(dst, strings.Repeat(" ", n)...) }
