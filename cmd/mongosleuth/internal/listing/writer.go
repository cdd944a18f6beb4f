package listing

import (
	"io"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/extjson"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/render"
)

// Options say what a [Writer] lists and how.
type Options struct {
	// Format is a table, CSV, JSON or JSON Lines.
	Format render.Format
	// Messages makes a row of each message instead of each operation.
	Messages bool
	// Bodies adds the requests and replies to a table or CSV. JSON always has them.
	Bodies bool
	// Canonical keeps the type of every number and date in the bodies.
	Canonical bool
	// Redactor, if set, turns the values in the bodies into pseudonyms, and the field names that are data.
	Redactor *captured.Redactor
	// Live prints a table's rows as they come, without first measuring a page of them.
	Live bool

	maps fieldname.Maps
}

// layout is what the rows of a listing hold.
type layout struct {
	columns []column
	bodies  []bodyColumn
	bodyWriter
}

// bodyColumn is a field that holds a message's body. Its message may be nil.
type bodyColumn struct {
	name    string
	message func(*row) *wire.Message
}

// format appends a listing to a buffer.
type format interface {
	row(dst []byte, r *row) []byte
	end(dst []byte) []byte
}

// Writer writes picked events as rows. After an error it writes no more.
type Writer struct {
	out      io.Writer
	format   format
	messages bool
	// streamed is set if the later replies of an exhaust stream get rows.
	streamed bool
	row      row
	rows     int64
	buffer   []byte
	err      error
}

// NewWriter returns a Writer of the events that filter picks.
func NewWriter(out io.Writer, filter *Filter, options Options) *Writer {
	l := &layout{bodyWriter: bodyWriter{shown: extjson.Format{Canonical: options.Canonical}, redactor: options.Redactor, maps: &options.maps}}
	if options.Messages {
		l.columns = slices.Concat(commonColumns, messageColumns)
		l.bodies = []bodyColumn{{"body", (*row).message}}
	} else {
		l.columns = slices.Concat(commonColumns, operationColumns)
		l.bodies = []bodyColumn{
			{"request", func(r *row) *wire.Message { return r.request }},
			{"reply", func(r *row) *wire.Message { return r.reply }},
		}
	}
	w := &Writer{out: out, messages: options.Messages, streamed: options.Messages || filter.pinpoints()}
	if options.Format == render.JSON || options.Format == render.JSONLines {
		w.format = &jsonFormat{layout: l, array: options.Format == render.JSON}
		return w
	}
	if !options.Bodies {
		l.bodies = nil
	}
	if options.Format == render.CSV {
		w.format, w.buffer = newCSVFormat(l)
	} else {
		w.format = newTableFormat(l, options.Live)
	}
	return w
}

// Write adds the row that an event stands for, if there is one.
func (w *Writer) Write(event Picked) {
	const writeSize = 256 << 10
	if event.Op == nil {
		return
	}
	x := event.Op.Exchange()
	w.row = row{op: event.Op, at: x.Reply.At}
	switch {
	case event.Kind == wire.Requested:
		w.row.at, w.row.request = x.Request.At, &x.Request.Message
		if hasReply(x) && !w.messages {
			w.row.reply = &x.Reply.Message
		}
	case !hasReply(x), hasRequest(x) && !w.messages, x.Continuation && !w.streamed:
		return
	default:
		w.row.reply = &x.Reply.Message
	}
	w.rows++
	if w.buffer = w.format.row(w.buffer, &w.row); len(w.buffer) >= writeSize {
		_ = w.Flush()
	}
}

// Rows counts the rows so far.
func (w *Writer) Rows() int64 { return w.rows }

// Flush writes out the rows that are ready, and returns the first error.
func (w *Writer) Flush() error {
	if w.err == nil && len(w.buffer) > 0 {
		_, w.err = w.out.Write(w.buffer)
	}
	w.buffer = w.buffer[:0]
	return w.err
}

// Close ends the listing.
func (w *Writer) Close() error {
	w.buffer = w.format.end(w.buffer)
	return w.Flush()
}
