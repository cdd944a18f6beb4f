package latencyspike

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// load counts each server's operations second by second, to tell when one client floods it.
type load struct {
	servers *bounded.Table[*history.Server, *serverLoad]
	// counts has the operations of this second by connection, and busy the connections that had any, in order.
	counts *rule.PerConn[*connLoad]
	busy   []*connLoad
	// replies counts, for each path, those since the last that was delayed.
	replies *bounded.Recent[uint64, *int]
}

type connLoad struct {
	conn       *history.Conn
	operations int
	replies    *int
}

type serverLoad struct {
	// usual is a moving average of its operations in a second, of as many seconds, without those of a surge.
	usual   float64
	seconds int
	surge   string
}

func newLoad(p *rule.Pass) *load {
	l := &load{servers: bounded.New[*history.Server, *serverLoad](history.MaxServers), counts: rule.NewPerConn[*connLoad](p)}
	l.replies = bounded.NewRecent[uint64, *int](history.MaxClients)
	rule.On(p, rule.Tick, l.tick)
	return l
}

func (l *load) count(conn *history.Conn) {
	if conn.Logged() {
		return
	}
	counted := l.counts.Of(conn)
	if *counted == nil {
		*counted = &connLoad{conn: conn, replies: l.repliesOn(pathOf(conn))}
	}
	if (*counted).operations == 0 {
		l.busy = append(l.busy, *counted)
	}
	(*counted).operations++
	*(*counted).replies++
}

// pathOf hashes the two hosts of a connection.
func pathOf(conn *history.Conn) uint64 {
	return bsonx.HashText(conn.Wire().Client.Addr().String() + " to " + conn.Server().Name())
}

func (l *load) repliesOn(path uint64) *int {
	replies, known := l.replies.Get(path)
	if !known {
		replies = new(int)
	}
	l.replies.Put(path, replies)
	return replies
}

// takeReplies returns the number of replies on a path since it was last called.
func (l *load) takeReplies(path uint64) int {
	replies := l.repliesOn(path)
	n := *replies
	*replies = 0
	return n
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
			rule.ClientOf(busiest), words.Counted(most, "operation"), words.Whole(s.usual)), surgeWeight
	}
	s.usual += weight * (float64(all) - s.usual)
}
