package topology

import "github.com/mongosleuth/mongosleuth/history"

// rollbackChanges is by how much a rollback raises the version of a member's hellos: it enters that state, and leaves it.
const rollbackChanges = 2

// rejoin is how a former primary comes back into its set. A rollback can be over
// between two hellos, but it raises their version and closes every connection.
type rejoin struct {
	// holding is the version of its latest hello as a secondary that has all its writes, or 0.
	holding int64
	// dismissed is where it has closed a connection since that hello.
	dismissed history.Sighting
}

// dismiss takes a connection that the member of a reign has closed.
func (r *Reign) dismiss(at history.Sighting) {
	if r.holding != 0 && r.dismissed.Conn == nil {
		r.dismissed = at
	}
}

// watchRejoin takes the word of a member whose reign has ended.
func (t *Topology) watchRejoin(r *Reign, w word) {
	if w.version == 0 || w.version < r.holding || r.restarted || r.Term == 0 {
		return
	}
	before, undisturbed := r.rejoin, w.version-r.holding < rollbackChanges
	switch {
	case w.lastWrite.Term == r.Term && w.lastWrite.Stamp >= r.Last:
		if w.secondary && (w.version > r.holding || w.at.Time.After(r.dismissed.Time)) {
			r.rejoin = rejoin{holding: w.version}
		}
		return
	case before.holding == 0:
	case undisturbed && w.lastWrite.Term > r.Term && !r.exact:
		r.loss, r.exact = Loss{Kept: r.Last}, true
	case !undisturbed && before.dismissed.Conn != nil:
		t.rollingBack(w.server, before.dismissed)
	}
	r.rejoin = rejoin{}
}
