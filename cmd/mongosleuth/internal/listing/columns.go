package listing

import (
	"cmp"
	"strconv"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// row is an operation, or one message of it.
type row struct {
	op *history.Op
	at wire.Position
	// request and reply are nil where the row has none.
	request, reply *wire.Message
	ends           *ends
}

// ends are the addresses of a connection as text.
type ends struct {
	conn           *wire.Conn
	client, server []byte
}

func (e *ends) of(conn *wire.Conn) *ends {
	if e.conn != conn {
		*e = ends{conn, conn.Client.AppendTo(e.client[:0]), conn.Server.AppendTo(e.server[:0])}
	}
	return e
}

// message is the one message of a row that lists messages.
func (r *row) message() *wire.Message { return cmp.Or(r.request, r.reply) }

// column is one field of a row, in every format.
type column struct {
	name string
	// title heads the column in a table. A column without one is left out there.
	title string
	// width is the least width in a table.
	width int
	// literal is set for numbers, booleans and bodies, which JSON does not quote.
	literal bool
	// body is set for the body of a message, which a table shows below the row.
	body bool
	// own is set for text that holds nothing captured, and so needs no escape.
	own bool
	// value appends the field as text, and nothing where it has no value.
	value func(dst []byte, r *row) []byte
}

var commonColumns = []column{
	{name: "time", title: "TIME", width: len("2006-01-02T15:04:05.000000Z"), own: true, value: appendTime},
	text("file", "", 0, func(r *row) string { return r.at.File }),
	number("frame", "FRAME", func(r *row) (int64, bool) { return r.at.Frame, true }),
	number("connection", "CONN", func(r *row) (int64, bool) { return int64(r.op.Conn().ID()), true }),
	{name: "client", title: "CLIENT", width: 15, own: true, value: func(dst []byte, r *row) []byte { return append(dst, r.ends.client...) }},
	{name: "server", title: "SERVER", width: 15, own: true, value: func(dst []byte, r *row) []byte { return append(dst, r.ends.server...) }},
	text("application", "", 0, func(r *row) string { return r.op.Conn().Client().Application() }),
	{name: "namespace", title: "NAMESPACE", width: 12, value: func(dst []byte, r *row) []byte {
		if r.op.Request().Size == 0 {
			return dst
		}
		return append(dst, r.op.Request().Namespace()...)
	}},
	text("command", "COMMAND", 13, func(r *row) string { return r.op.Request().Command }),
}

var operationColumns = []column{
	{name: "latency_ms", title: "MS", width: 7, literal: true, value: func(dst []byte, r *row) []byte {
		latency, ok := r.op.Latency()
		if !ok {
			return dst
		}
		micros := int64(latency.Round(time.Microsecond) / time.Microsecond)
		dst = strconv.AppendInt(dst, micros/1000, 10)
		return append(dst, '.', digit(micros/100), digit(micros/10), digit(micros))
	}},
	number("request_bytes", "REQUEST", func(r *row) (int64, bool) { return int64(r.op.Request().Size), r.request != nil }),
	number("reply_bytes", "REPLY", func(r *row) (int64, bool) { return int64(r.op.Reply().Size), r.reply != nil }),
	number("reply_frame", "", func(r *row) (int64, bool) { return r.op.Reply().At.Frame, r.reply != nil }),
	text("outcome", "OUTCOME", 0, func(r *row) string { return outcome(r.op) }),
	number("code", "CODE", func(r *row) (int64, bool) { return int64(r.op.Reply().Code), r.op.Reply().Code != 0 }),
	text("code_name", "ERROR", 0, func(r *row) string {
		if !r.op.Reply().Failed() {
			return ""
		}
		return words.ErrorName(r.op.Failure())
	}),
	partialColumn,
}

var messageColumns = []column{
	text("direction", "DIRECTION", 0, func(r *row) string {
		if r.request != nil {
			return "request"
		}
		return "reply"
	}),
	text("opcode", "OPCODE", 8, func(r *row) string { return r.message().Op.String() }),
	number("request_id", "ID", func(r *row) (int64, bool) { return int64(r.message().ID), true }),
	number("response_to", "RESPONSE TO", func(r *row) (int64, bool) { return int64(r.message().ResponseTo), true }),
	number("bytes", "BYTES", func(r *row) (int64, bool) { return int64(r.message().Size), true }),
	text("compressor", "COMPRESSOR", 0, func(r *row) string {
		if r.message().Compressor == wire.Uncompressed {
			return ""
		}
		return r.message().Compressor.String()
	}),
	{name: "flags", title: "FLAGS", value: func(dst []byte, r *row) []byte { return appendFlags(dst, r.message().Flags) }},
	partialColumn,
}

var partialColumn = column{name: "partial", literal: true, value: func(dst []byte, r *row) []byte {
	return strconv.AppendBool(dst, r.request != nil && r.request.Partial || r.reply != nil && r.reply.Partial)
}}

func text(name, title string, width int, get func(*row) string) column {
	return column{name: name, title: title, width: width, value: func(dst []byte, r *row) []byte { return append(dst, get(r)...) }}
}

func number(name, title string, get func(*row) (int64, bool)) column {
	return column{name: name, title: title, literal: true, value: func(dst []byte, r *row) []byte {
		if n, ok := get(r); ok {
			return strconv.AppendInt(dst, n, 10)
		}
		return dst
	}}
}

// appendTime has a fixed width, so that times sort as text. A layout with the fraction in it would take three times as long.
func appendTime(dst []byte, r *row) []byte {
	dst = r.at.Time.UTC().AppendFormat(dst, time.RFC3339)
	n := int64(r.at.Time.Nanosecond() / 1000)
	return append(dst[:len(dst)-1], '.', digit(n/1e5), digit(n/1e4), digit(n/1e3), digit(n/100), digit(n/10), digit(n), 'Z')
}

func digit(n int64) byte { return '0' + byte(n%10) }

var unanswered = map[wire.Ending]string{wire.Unknown: "unknown", wire.NotAsked: "unacknowledged", wire.Lost: "lost", wire.Unrequested: "unrequested"}

func outcome(op *history.Op) string {
	switch word, reply := unanswered[op.Ending()], op.Reply(); {
	case word != "":
		return word
	case !reply.OK:
		return "error"
	case reply.WriteErrors:
		return "write-error"
	case reply.WriteConcernError:
		return "write-concern-error"
	}
	return "ok"
}

func appendFlags(dst []byte, flags wire.Flags) []byte {
	start := len(dst)
	for _, flag := range [...]struct {
		bit  wire.Flags
		name string
	}{{wire.ChecksumPresent, "checksumPresent"}, {wire.MoreToCome, "moreToCome"}, {wire.ExhaustAllowed, "exhaustAllowed"}} {
		if flags&flag.bit == 0 {
			continue
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = append(dst, flag.name...)
	}
	return dst
}
