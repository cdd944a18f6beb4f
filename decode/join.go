package decode

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
)

// How far sightings are held back while other views may yet show them.
const (
	joinTime  = 10 * time.Second
	joinBytes = 64 << 20
	// heldCost is charged for each, beside its message.
	heldCost = 400
)

// joiner makes one conversation of a connection that several views show.
//
// A view is the inputs of one observer. Each gives an account of a connection, and the accounts
// that show the same messages are merged into a group (join_match.go). The best account of
// a group tells its story, and the others add what it missed (join_tell.go).
type joiner struct {
	d *decoder
	// queues hold the sightings of packets and of recordings, each in the order of time.
	queues [2][]*held
	bytes  int
	// latest is the time of the last sighting in each queue.
	latest [2]time.Time

	index   map[messageKey][]*held
	clients map[uint16][]*account // by the client's port
	// left has the accounts that their view's end cut off, by where their two sides had come to.
	left     map[capture.Progress]leftOff
	accounts int
	names    map[viewAddress]name
	// parked are the groups whose views have ended while their connections were open.
	parked []*group
	// told has the latest replies that no other can be like. It is kept for followed inputs, of which one may lag.
	told *bounded.Table[identity, bool]

	// cutting has the views whose inputs have ended, and over those whose ends have had their turn.
	over, cutting map[int32]bool
}

// held is a sighting that waits for its turn.
type held struct {
	sighting
	account *account
	// next is the account's following one.
	next *held
	// turn is its time, or that of an earlier one in its queue if that is later.
	turn time.Time
	// gone is set once it has had its turn, and cut on an end that is only its view's.
	gone, cut bool

	identity
	// copies are the same message in the other accounts of the group.
	copies *copies
	// after and losses are the account's behind and losses at this turn.
	after  *held
	losses int
}

// account is a connection as one view shows it.
type account struct {
	j    *joiner
	conn *wire.Conn
	view int32
	// number orders the accounts of one view.
	number int
	group  *group
	// first and last are the sightings that wait.
	first, last *held
	// live is set from the turn of its opening to that of its end.
	live, ended bool
	// serverNumber is the server's for the connection, once a hello has shown it.
	serverNumber int64

	// intact says by side that it would have shown any message since the last that was told.
	intact   [wire.Server + 1]bool
	losses   int
	lastLoss time.Time
	// abreast is set while it has the last request that was told, and replied once it has had a reply.
	abreast, replied bool
	// overruled is set once it has had a reply that a better account denies.
	overruled bool
	// behind is what a better account is yet to tell in its stead.
	behind *held
	// owed are the messages that were told while it showed neither them nor a gap.
	owed []identity
}

func newJoiner(d *decoder) *joiner {
	return &joiner{
		d: d, index: map[messageKey][]*held{}, clients: map[uint16][]*account{},
		left:  map[capture.Progress]leftOff{},
		names: map[viewAddress]name{}, over: map[int32]bool{}, cutting: map[int32]bool{},
		told: bounded.New[identity, bool](maxTold),
	}
}

func (j *joiner) begin(conn *wire.Conn, view int32, at wire.Position) *account {
	j.accounts++
	s := &account{j: j, conn: conn, view: view, number: j.accounts}
	s.group = &group{accounts: []*account{s}}
	j.list(s)
	s.see(sighting{kind: sawOpen, at: at})
	return s
}

// outranks reports whether an account is the better of two.
func (s *account) outranks(other *account) bool {
	return s.view < other.view || s.view == other.view && s.number < other.number
}

// see holds a sighting back until its turn.
func (s *account) see(seen sighting) {
	j, queue := s.j, 0
	if s.conn.Source == wire.FromRecording {
		queue = 1
	}
	if seen.at.Time.After(j.latest[queue]) || j.latest[queue].Sub(seen.at.Time) > maxStepBack && seen.kind == sawMessage {
		j.latest[queue] = seen.at.Time
	}
	h := &held{sighting: seen, account: s, turn: j.latest[queue], cut: j.cutting[s.view]}
	j.queues[queue], j.bytes = append(j.queues[queue], h), j.bytes+len(seen.raw)+heldCost
	switch {
	case h.isAside():
	case s.first == nil:
		s.first, s.last = h, h
	default:
		s.last.next, s.last = h, h
	}
	if seen.kind == sawMessage || seen.kind == sawRecord {
		h.identity = j.identify(h)
		j.index[h.key] = append(j.index[h.key], h)
	}
}

// oldest returns the queue whose turn is next, or nil if both are empty.
func (j *joiner) oldest() *[]*held {
	packets, recorded := &j.queues[0], &j.queues[1]
	switch {
	case len(*recorded) > 0 && (len(*packets) == 0 || (*recorded)[0].turn.Before((*packets)[0].turn)):
		return recorded
	case len(*packets) > 0:
		return packets
	}
	return nil
}

// release gives their turn to the sightings that have waited long enough.
func (j *joiner) release(now time.Time) {
	for q := j.oldest(); q != nil && (now.Sub((*q)[0].turn).Abs() > joinTime || j.bytes > joinBytes); q = j.oldest() {
		j.releaseOne(q)
	}
}

func (j *joiner) releaseOne(queue *[]*held) {
	h := (*queue)[0]
	(*queue)[0], *queue, j.bytes = nil, (*queue)[1:], j.bytes-len(h.raw)-heldCost
	if h.isAside() {
		j.aside(h)
	} else {
		j.catchUp(h)
	}
}

// isAside reports whether a sighting has no bearing on the messages, and so no place among its account's.
func (h *held) isAside() bool { return h.kind == sawTurn || h.kind == sawTrouble }

// catchUp gives their turn to a sighting and to all before it in its account.
func (j *joiner) catchUp(h *held) {
	for h != nil && !h.gone {
		j.takeTurn(h.account)
	}
}

// endView ends the connections of a view that has no more files.
func (j *joiner) endView(view int32) {
	j.cutting[view] = true
	j.d.assembler.CloseView(view)
	own := slices.DeleteFunc(j.d.recordings.idlest(), func(key recordedConn) bool { return key.view != view })
	j.d.recordings.close(own, j.d.latest)
}

// flush tells all that waits, and ends every conversation.
func (j *joiner) flush(at wire.Position) {
	for q := j.oldest(); q != nil; q = j.oldest() {
		j.releaseOne(q)
	}
	for len(j.parked) > 0 {
		j.unpark(at)
	}
}
