package latencyspike

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/internal/burst"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// load counts each server's operations second by second, to tell when one client floods it.
type load struct {
	servers *bounded.Table[*history.Server, *serverLoad]
	// counts has the operations of this second by connection, and busy the connections that had any, in order.
	counts *rule.PerConn[*connLoad]
	busy   []*connLoad
}

type connLoad struct {
	conn       *history.Conn
	operations int
}

type serverLoad struct {
	// usual is a moving average of its operations in a second, of as many seconds, without those of a surge.
	usual   float64
	seconds int
	surge   string
}

func newLoad(p *rule.Pass) *load {
	l := &load{servers: bounded.New[*history.Server, *serverLoad](history.MaxServers), counts: rule.NewPerConn[*connLoad](p)}
	rule.On(p, rule.Tick, l.tick)
	return l
}

func (l *load) count(conn *history.Conn) {
	if conn.Logged() {
		return
	}
	counted := l.counts.Of(conn)
	if *counted == nil {
		*counted = &connLoad{conn: conn}
	}
	if (*counted).operations == 0 {
		l.busy = append(l.busy, *counted)
	}
	(*counted).operations++
}

// answered reports whether an operation of an open connection has been counted.
func (l *load) answered(conn *history.Conn) bool { return *l.counts.Of(conn) != nil }

// surge says who sent far more operations to a server in the last second than all its clients usually do. It is empty if nobody did.
func (l *load) surge(server *history.Server) string {
	if s := l.servers.Peek(server); s != nil {
		return s.surge
	}
	return ""
}

func (l *load) tick(history.Event) {
	type path struct {
		client *history.Client
		server *history.Server
	}
	type second struct {
		all, most int
		busiest   *history.Conn
	}
	byPath, byServer := map[path]int{}, map[*history.Server]second{}
	for _, each := range l.busy {
		at := path{each.conn.Client(), each.conn.Server()}
		byPath[at] += each.operations
		s := byServer[at.server]
		s.all += each.operations
		if byPath[at] > s.most {
			s.most, s.busiest = byPath[at], each.conn
		}
		byServer[at.server] = s
	}
	for _, each := range l.busy {
		each.operations = 0
		server := each.conn.Server()
		if s, first := byServer[server]; first {
			delete(byServer, server)
			l.servers.Ensure(server, func() *serverLoad { return new(serverLoad) }).learn(s.all, s.most, s.busiest)
		}
	}
	clear(l.busy)
	l.busy = l.busy[:0]
}

func (s *serverLoad) learn(all, most int, busiest *history.Conn) {
	const settled, factor, fewest, lightest, surgeWeight = 3, 5, 200, 0.02, 0.002
	s.surge, s.seconds = "", s.seconds+1
	weight := max(lightest, 1/float64(s.seconds))
	if s.seconds > settled && most >= fewest && float64(most) >= factor*s.usual {
		s.surge, weight = fmt.Sprintf("%s sent %s a second, where all clients together usually send %s",
			burst.ClientOf(busiest), words.Counted(most, "operation"), words.Whole(s.usual)), surgeWeight
	}
	s.usual += weight * (float64(all) - s.usual)
}
