package search

import "github.com/mongosleuth/mongosleuth/server/internal/query"

// Room is the memory of one search, for a caller that runs many in turn. Its zero value is ready for use.
type Room struct {
	search Search
	// scan is nil until a search needs more than a lookup, and scanned is set if the latest one did.
	scan    *scanRoom
	scanned bool
}

type scanRoom struct {
	filter query.Filter
	scanning
}

func (r *Room) forScan() *scanRoom {
	if r.scanned = true; r.scan == nil {
		r.scan = new(scanRoom)
	}
	return r.scan
}

// Clear ends the search in the room, and lets go of all that it holds.
func (r *Room) Clear() {
	if r.scanned {
		*r.scan = scanRoom{}
	}
	r.search, r.scanned = Search{}, false
}
