package listing

import (
	"bytes"
	"slices"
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
	*layout
	widths []int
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

func newTableFormat(l *layout, live bool) *tableFormat {
	l.columns = slices.DeleteFunc(l.columns, func(c column) bool { return c.title == "" })
	f := &tableFormat{layout: l, measuring: !live}
	var titles tableRow
	for _, c := range l.columns {
		titles.cells, f.widths = append(titles.cells, c.title), append(f.widths, max(c.width, len(c.title)))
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
		if m := body.message(r); m != nil {
			next.bodies = append(f.append(append(next.bodies, "  "+body.name+": "...), r, m), '\n')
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
			padding := f.widths[i] - utf8.RuneCountInString(cell)
			if f.columns[i].literal {
				dst, padding = appendSpaces(dst, padding), 0
			}
			dst = appendSpaces(append(dst, cell...), max(padding, 0)+2)
		}
		dst = append(append(bytes.TrimRight(dst, " "), '\n'), r.bodies...)
	}
	clear(f.page)
	f.page = f.page[:0]
	return dst
}

func appendSpaces(dst []byte, n int) []byte {
	for range n {
		dst = append(dst, ' ')
	}
	return dst
}
