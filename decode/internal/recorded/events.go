package recorded

// Kind says what a [Record] is.
type Kind uint8

// The kinds of record.
const (
	Message Kind = iota
	Open
	Close
)

// numbering is the way in which a file numbers its events. Nothing in it says which, and 2 differs.
type numbering uint8

const (
	undecided numbering = iota
	// undirected has 0 for a message, 1 for an open and 2 for a close.
	undirected
	// directed, as in 8.3, has 0 for a request, 1 for a reply, 2 for an open and 3 for a close.
	directed
)

// events learns the numbering of a file from its records.
type events struct {
	numbering numbering
	// asked has the connections that have had an event 0, while the numbering is undecided.
	asked map[uint64]bool
}

func (e *events) learn(h *header) {
	switch {
	case h.event == 3, h.event == 1 && h.rest > 0:
		e.numbering, e.asked = directed, nil
	case h.event == 1:
		e.numbering, e.asked = undirected, nil
	case e.numbering != undecided || h.event != 0:
	case e.asked[h.conn.number]: // no reply came between the two
		e.numbering, e.asked = undirected, nil
	case e.asked == nil:
		e.asked = map[uint64]bool{h.conn.number: true}
	case len(e.asked) < maxAheadRecords:
		e.asked[h.conn.number] = true
	}
}

func (e *events) kind(h *header) Kind {
	switch {
	case h.rest > 0:
		return Message
	case h.event == 3, h.event == 2 && e.numbering == undirected:
		return Close
	}
	return Open
}
