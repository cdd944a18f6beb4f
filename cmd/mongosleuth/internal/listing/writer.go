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

	// maps tells the Redactor which field names are data.
	maps fieldname.Maps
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
	// recent spares most rows the spelling of their addresses.
	recent [256]ends
}

// NewWriter returns a Writer of the events that filter picks.
func NewWriter(out *bufio.Writer, filter *Filter, options Options) *Writer {
	bodies := &bodyWriter{shown: extjson.Format{Canonical: options.Canonical}, redactor: options.Redactor, maps: &options.maps}
	columns := slices.Concat(commonColumns, operationColumns, []column{
		bodies.column("request", func(r *row) *wire.Message { return r.request }),
		bodies.column("reply", func(r *row) *wire.Message { return r.reply }),
	})
	if options.Messages {
		columns = slices.Concat(commonColumns, messageColumns, []column{bodies.column("body", (*row).message)})
	}
	if len(filter.IDs) > 0 {
		columns = append(columns, text("match", "MATCH", 0, func(r *row) string { return filter.match(r.op) }))
	}
	columns = slices.DeleteFunc(columns, func(c column) bool { return c.body && !options.hasBodies() })
	w := &Writer{out: out, messages: options.Messages, streamed: options.Messages || filter.pinpoints()}
	switch options.Format {
	case render.JSON, render.JSONLines:
		w.format = newJSONFormat(columns, options.Format == render.JSON)
	case render.CSV:
		w.format = newCSVFormat(columns)
	default:
		w.format = newTableFormat(columns, options.Live)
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
	conn := event.Op.Conn().Wire()
	w.row.ends = w.recent[conn.ID%uint64(len(w.recent))].of(conn)
	w.rows++
	w.buffer = w.format.row(w.buffer[:0], &w.row)
	_, _ = w.out.Write(w.buffer)
}

// Close ends the listing, and flushes the output.
func (w *Writer) Close() error {
	_, _ = w.out.Write(w.format.end(nil))
	return w.out.Flush()
}

func (o *Options) hasBodies() bool {
	return o.Bodies || o.Format == render.JSON || o.Format == render.JSONLines
}
