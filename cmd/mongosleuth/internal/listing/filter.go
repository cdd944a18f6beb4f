package listing

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/selection"
)

// Filter picks operations. One must meet every field that is set, and any one entry of a list.
type Filter struct {
	// Selection must not be nil.
	Selection *selection.Selection
	// Commands are compared without regard to case.
	Commands            []string
	Connections, Frames Ranges
	IDs                 IDs
	// Slow is the least latency.
	Slow time.Duration
	// Errors picks the operations that failed in any part, or whose reply was lost.
	Errors bool

	// hits are the writes that reached a document of IDs without naming it.
	hits hits
}

// All reports whether nothing is left out.
func (f *Filter) All() bool { return f.Selection.All() && len(f.Connections) == 0 && !f.looksInside() }

// looksInside reports whether the filter can pass some of a connection's traffic at one time and not the rest.
func (f *Filter) looksInside() bool {
	return len(f.Commands)+len(f.Selection.Namespaces) > 0 || f.Slow > 0 || f.pinpoints()
}

// pinpoints reports whether the filter can single out one reply of a stream.
func (f *Filter) pinpoints() bool { return len(f.Frames)+len(f.IDs) > 0 || f.Errors }

func (f *Filter) conn(c *history.Conn) bool {
	var application string
	if c.Client() != nil {
		application = c.Owner().Application()
	}
	return (len(f.Connections) == 0 || f.Connections.contain(int64(c.ID()))) && f.Selection.Conn(c.Wire().Client, c.Wire().Server, application)
}

func (f *Filter) operation(op *history.Op) bool {
	return f.Selection.Time(start(op.Exchange()).Time) && f.timeless(op)
}

// late reports whether a time comes after the window.
func (f *Filter) late(t time.Time) bool { return !f.Selection.Early(t) && !f.Selection.Time(t) }

// timeless reports whether an operation meets every filter but the window.
func (f *Filter) timeless(op *history.Op) bool {
	x, request := op.Exchange(), op.Request()
	if !f.conn(op.Conn()) || !f.Selection.Namespace(request.DB, request.Collection) {
		return false
	}
	if len(f.Commands) > 0 && !slices.ContainsFunc(f.Commands, func(name string) bool { return strings.EqualFold(name, request.Command) }) {
		return false
	}
	if latency, _ := op.Latency(); latency < f.Slow {
		return false
	}
	if f.Errors && x.Ending != wire.Lost && (!hasReply(x) || !x.Reply.Failed()) {
		return false
	}
	return (len(f.Frames) == 0 || anyMessage(x, func(m *wire.Message) bool { return f.Frames.contain(m.At.Frame) })) &&
		(len(f.IDs) == 0 || f.match(op) != "")
}

// match says why IDs picks an operation, and is empty if it does not.
func (f *Filter) match(op *history.Op) string {
	if anyMessage(op.Exchange(), func(m *wire.Message) bool { return holdsAny(m.Body, f.IDs) }) {
		return "holds"
	}
	return f.hits[keyOf(op)]
}

// hasRequest is false for the later replies of a stream, whose request belongs to the first.
func hasRequest(x *wire.Exchange) bool { return x.Request.Size > 0 && !x.Continuation }

func hasReply(x *wire.Exchange) bool { return x.Reply.Size > 0 }

func anyMessage(x *wire.Exchange, meets func(*wire.Message) bool) bool {
	return hasRequest(x) && meets(&x.Request.Message) || hasReply(x) && meets(&x.Reply.Message)
}

// start is where an exchange's first message is.
func start(x *wire.Exchange) wire.Position {
	if hasRequest(x) {
		return x.Request.At
	}
	return x.Reply.At
}

// Ranges is a set of numbers. It is a flag value that takes "7", "7,9" and "7-12".
type Ranges []span

type span struct{ first, last int64 }

// Set adds to the set.
func (r *Ranges) Set(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(text), "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseInt(from, 10, 64)
		last, lastErr := strconv.ParseInt(to, 10, 64)
		if firstErr != nil || lastErr != nil || first < 1 || last < first {
			return fmt.Errorf("%q is neither a number from 1 up nor a range such as 100-200", text)
		}
		*r = append(*r, span{first, last})
	}
	return nil
}

// String is the flag's default, which is empty.
func (r *Ranges) String() string { return "" }

// Type names the flag's argument in help.
func (r *Ranges) Type() string { return "N" }

func (r *Ranges) contain(n int64) bool {
	return slices.ContainsFunc(*r, func(s span) bool { return s.first <= n && n <= s.last })
}
