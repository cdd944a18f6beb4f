package listing

import (
	"bufio"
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

// Writer writes picked events as rows. An error in writing shows when its output is flushed.
type Writer struct {
	out      *bufio.Writer
	format   format
	messages bool
	// streamed is set if the later replies of an exhaust stream get rows.
	streamed bool
	row      row
	rows     int64
	buffer   []byte
}

// NewWriter returns a Writer of the events that filter picks.
func NewWriter(out *bufio.Writer, filter *Filter, options Options) *Writer {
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
	if !options.hasBodies() {
		l.bodies = nil
	}
	w := &Writer{out: out, messages: options.Messages, streamed: options.Messages || filter.pinpoints()}
	switch options.Format {
	case render.JSON, render.JSONLines:
		w.format = &jsonFormat{layout: l, array: options.Format == render.JSON}
	case render.CSV:
		w.format = newCSVFormat(l)
	default:
		w.format = newTableFormat(l, options.Live)
	}
	return w
}

// Write adds the row that an event stands for, if there is one.
func (w *Writer) Write(event Picked) {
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
	w.buffer = w.format.row(w.buffer[:0], &w.row)
	_, _ = w.out.Write(w.buffer)
}

// Close ends the listing, and flushes the output.
func (w *Writer) Close() error {
	_, _ = w.out.Write(w.format.end(nil))
	return w.out.Flush()
}

// RedactsBodies reports whether the listing hides field names, and so needs [Options.Survey] of its whole input.
func (o *Options) RedactsBodies() bool { return o.Redactor != nil && o.hasBodies() }

func (o *Options) hasBodies() bool {
	return o.Bodies || o.Format == render.JSON || o.Format == render.JSONLines
}

// Survey learns from events which documents are maps, so that the first row already hides their keys.
func (o *Options) Survey(events []wire.Event) {
	for _, event := range events {
		switch x := event.Exchange; event.Kind {
		case wire.Requested:
			o.maps.Learn(fieldname.Message(x.Request.Namespace()), x.Request.Body)
		case wire.Ended:
			o.maps.Learn(fieldname.Message(x.Request.Namespace()), x.Reply.Body)
		}
	}
}
