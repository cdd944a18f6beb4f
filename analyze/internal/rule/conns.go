package rule

import (
	"iter"

	"github.com/mongosleuth/mongosleuth/history"
)

// PerConn holds a T for each open connection, which is zero when that opens.
type PerConn[T any] struct{ values []T }

// NewPerConn must be called before the pass subscribes to [Opened] itself.
func NewPerConn[T any](p *Pass) *PerConn[T] {
	t := new(PerConn[T])
	On(p, Opened, func(conn *history.Conn) {
		t.values = append(t.values, make([]T, max(0, conn.Slot()+1-len(t.values)))...)
		t.values[conn.Slot()] = *new(T)
	})
	return t
}

// Of returns the value of a connection that is not yet [Closed]. The pointer lasts for the current event.
func (t *PerConn[T]) Of(conn *history.Conn) *T { return &t.values[conn.Slot()] }

// OpenConns returns an iterator over the connections that are open when it runs, in the order of their slots.
func OpenConns(p *Pass) iter.Seq[*history.Conn] {
	conns := NewPerConn[*history.Conn](p)
	On(p, Opened, func(conn *history.Conn) { *conns.Of(conn) = conn })
	On(p, Closed, func(conn *history.Conn) { *conns.Of(conn) = nil })
	return func(yield func(*history.Conn) bool) {
		for _, conn := range conns.values {
			if conn != nil && !yield(conn) {
				return
			}
		}
	}
}
