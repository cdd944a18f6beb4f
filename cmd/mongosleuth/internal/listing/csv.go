package listing

import (
	"bytes"
	"encoding/csv"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/plain"
)

type csvFormat struct {
	*layout
	line    bytes.Buffer
	encoder *csv.Writer
	record  []string
	scratch []byte
}

// newCSVFormat also returns the header line.
func newCSVFormat(l *layout) (*csvFormat, []byte) {
	f := &csvFormat{layout: l}
	f.encoder = csv.NewWriter(&f.line)
	for _, c := range l.columns {
		f.record = append(f.record, c.name)
	}
	for _, body := range l.bodies {
		f.record = append(f.record, body.name)
	}
	return f, f.appendRecord(nil)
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
	for _, body := range f.bodies {
		f.scratch = f.scratch[:0]
		if m := body.message(r); m != nil {
			f.scratch = f.append(f.scratch, r, m)
		}
		f.record = append(f.record, string(f.scratch))
	}
	return f.appendRecord(dst)
}

// inert keeps captured text from steering a terminal, or being run as a formula by a spreadsheet.
func inert(cell string) string {
	cell = plain.Text(cell)
	if strings.IndexAny(strings.TrimSpace(cell), "=+-@") == 0 {
		return "'" + cell
	}
	return cell
}

func (f *csvFormat) appendRecord(dst []byte) []byte {
	f.line.Reset()
	_ = f.encoder.Write(f.record) // a bytes.Buffer takes everything
	f.encoder.Flush()
	f.record = f.record[:0]
	return append(dst, f.line.Bytes()...)
}

func (f *csvFormat) end(dst []byte) []byte { return dst }
