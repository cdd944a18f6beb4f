package listing

import (
	"bytes"
	"encoding/csv"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/plain"
)

type csvFormat struct {
	columns []column
	lines   bytes.Buffer
	encoder *csv.Writer
	record  []string
	scratch []byte
}

func newCSVFormat(columns []column) *csvFormat {
	f := &csvFormat{columns: columns}
	f.encoder = csv.NewWriter(&f.lines)
	for _, c := range columns {
		f.record = append(f.record, c.name)
	}
	f.encode()
	return f
}

func (f *csvFormat) row(dst []byte, r *row) []byte {
	for _, c := range f.columns {
		f.scratch = c.value(f.scratch[:0], r)
		cell := string(f.scratch)
		if !c.literal {
			cell = inert(cell)
		}
		f.record = append(f.record, cell)
	}
	f.encode()
	return f.end(dst)
}

// inert keeps captured text from steering a terminal, or being run as a formula by a spreadsheet.
func inert(cell string) string {
	cell = plain.Text(cell)
	if strings.IndexAny(strings.TrimSpace(cell), "=+-@") == 0 {
		return "'" + cell
	}
	return cell
}

func (f *csvFormat) encode() {
	_ = f.encoder.Write(f.record) // a bytes.Buffer takes everything
	f.encoder.Flush()
	f.record = f.record[:0]
}

// end appends the lines that are encoded. With no row so far, that is the header.
func (f *csvFormat) end(dst []byte) []byte { return append(dst, f.lines.Next(f.lines.Len())...) }
