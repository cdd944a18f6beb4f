package ledger

import (
	"cmp"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

// write is what one call of an application asks for, with its driver's attempts.
type write struct {
	attempts []*attempt
	// next is the write that the application has sent in the place of this one, and previous the reverse.
	previous, next *write
	// event is set once that lists it, or the write that it follows.
	event *event
	// filed is set once it has been listed or counted.
	acknowledged, filed bool
	// believed is set if it was rolled back after its client was told of success.
	believed bool
}

func compareWrites(a, b *write) int {
	return cmp.Compare(a.attempts[0].request.number, b.attempts[0].request.number)
}

func (l *Ledger) answer(r *Request, acknowledged bool) {
	if r.answered {
		return
	}
	r.answered, r.acknowledged = true, acknowledged
	for i := range r.parts {
		a := &r.parts[i]
		w := l.writeOf(a)
		w.attempts, w.acknowledged, a.write = append(w.attempts, a), acknowledged, w
		switch {
		case r.refused && len(a.asked) > 0:
			w.believed = acknowledged // Its client awaits no reply.
			l.file(w, a)
		case !acknowledged && a.changed():
			l.file(w, a)
		case w.event == nil:
			l.habits.Put(a.content, struct{}{})
		}
		l.index(w, !acknowledged && w.event != nil)
	}
	if r.undone() {
		l.fileUndone(r)
	}
}

// writeOf finds the write that a driver's retry belongs to. Any other attempt begins one, which may follow one that failed.
func (l *Ledger) writeOf(a *attempt) *write {
	if len(l.failed) == 0 {
		return new(write)
	}
	if retried := l.failed[a.retry]; len(retried) > 0 {
		w := retried[0]
		// The application was still waiting for its driver, so the equal write in between was another.
		if other := w.next; other != nil {
			w.next, other.previous = nil, nil
		}
		return w
	}
	w := new(write)
	if earlier := l.replaced(a); earlier != nil {
		earlier.next, w.previous, w.event = w, earlier, earlier.event
	}
	return w
}

// replaced returns the failed write that an attempt sends again, if any. One that was not applied may come back with other values.
func (l *Ledger) replaced(a *attempt) *write {
	free := func(w *write) bool { return w.next == nil && w.attempts[0].request.opened < a.request.opened }
	// In order: the very same write, an insert of the same _id, an equal write, and another to the same document.
	tests := []struct {
		key  uint64
		fits func(*write) bool
	}{
		{a.target, func(w *write) bool { return w.attempts[0].content == a.content }},
		{a.target, func(*write) bool { return len(a.asked) == 1 && a.asked[0].action == "insert" && a.began.IsZero() }},
		{a.content, func(*write) bool { return true }},
		{a.target, func(w *write) bool { return !slices.ContainsFunc(w.attempts, (*attempt).holds) }},
	}
	for _, test := range tests {
		for _, w := range l.failed[test.key] {
			if free(w) && test.fits(w) {
				return w
			}
		}
	}
	return nil
}

// index enters a write among those that have failed, or takes it out.
func (l *Ledger) index(w *write, failed bool) {
	if !failed && len(w.attempts) == 1 {
		return
	}
	first := w.attempts[0]
	for _, key := range [...]uint64{first.retry, first.content, first.target} {
		// One that has been followed is found only by its driver.
		list := slices.DeleteFunc(l.failed[key], func(other *write) bool { return other == w || other.next != nil && key != first.retry })
		if failed && key != 0 {
			list = append(list, w)
		}
		if l.failed[key] = list; len(list) == 0 {
			delete(l.failed, key)
		}
	}
}

// file lists a write under the event that an attempt has met, if any.
func (l *Ledger) file(w *write, a *attempt) {
	e, rows := a.request.event, len(a.changes)
	if a.request.refused {
		rows = len(a.asked)
	}
	switch {
	case w.filed || e == nil:
	case rows == 0 || l.listed+rows > rehearsal.MaxListed:
		w.filed, e.Unlisted = true, e.Unlisted+rows+a.unlisted
	default:
		w.filed, w.event, l.listed = true, e, l.listed+rows
		e.writes, e.Unlisted = append(e.writes, w), e.Unlisted+a.unlisted
	}
}

func (l *Ledger) fileUndone(r *Request) {
	for i := range r.parts {
		if a := &r.parts[i]; a.changed() && !a.holds() {
			a.write.believed = a.write.last().acknowledged
			l.file(a.write, a)
		}
	}
}

// holds reports whether the attempt has made changes that are all still there.
func (a *attempt) holds() bool {
	if a.unlisted > 0 {
		return !a.request.undone()
	}
	return len(a.changes) > 0 && a.changes[len(a.changes)-1].at <= a.request.kept
}

func (w *write) last() *write {
	for w.next != nil {
		w = w.next
	}
	return w
}

// appendRows appends what became of a write and those that followed it, for each document.
func (l *Ledger) appendRows(rows []rehearsal.Write, w *write) []rehearsal.Write {
	var (
		first    = w.attempts[0]
		shown    = first
		applied  []*attempt
		believed bool
	)
	for each := w; each != nil; each = each.next {
		believed = believed || each.believed
		// A driver's retry goes on where the attempt before it has stopped.
		if i := slices.IndexFunc(each.attempts, (*attempt).holds); i >= 0 {
			applied = append(applied, each.attempts[i])
		}
		if i := slices.IndexFunc(each.attempts, (*attempt).changed); i >= 0 && !shown.changed() {
			shown = each.attempts[i]
		}
	}
	row := rehearsal.Write{Request: first.request.number, Time: first.request.time, Application: first.request.application}
	switch told := w.last().acknowledged; {
	case len(applied) > 1 && (first.hazard || !sameDocuments(applied[0].changes, applied[1].changes)):
		_, row.Habitual = l.habits.Get(first.content)
		row.Fate = rehearsal.Doubled
	case len(applied) == 0 && believed:
		row.Fate = rehearsal.Lost
	case told && w.next != nil:
		row.Fate = rehearsal.Resent
	case told && len(w.attempts) > 1:
		row.Fate = rehearsal.Retried
	case told:
		return rows
	case len(applied) == 0:
		row.Fate = rehearsal.Dropped
	default:
		row.Fate = rehearsal.Unconfirmed
	}
	changes := shown.changes
	if !shown.changed() {
		changes = shown.asked
	}
	for _, c := range changes {
		// A command that has committed in parts may have been rolled back in part.
		if row.Fate != rehearsal.Lost || !shown.changed() || c.at > shown.request.kept {
			row.Namespace, row.Action, row.ID = c.ns.String(), shown.askedAs(c), c.id
			rows = append(rows, row)
		}
	}
	return rows
}

// askedAs names a change as its client would: a document that an upsert has inserted was asked for as an update.
func (t *intent) askedAs(c change) string {
	asks := func(action string) bool {
		return slices.ContainsFunc(t.asked, func(a change) bool { return a.action == action && a.ns == c.ns })
	}
	if c.action == "insert" && len(t.asked) < maxAsked && !asks("insert") && asks("update") {
		return "update"
	}
	return c.action
}

func sameDocuments(a, b []change) bool {
	return slices.EqualFunc(a, b, func(x, y change) bool { return x.ns == y.ns && bsonx.Identical(x.id, y.id) })
}
