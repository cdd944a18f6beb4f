package store

import (
	"cmp"
	"math/bits"

	"github.com/mongosleuth/mongosleuth/server/internal/btree"
)

// Pin stands for a reader that keeps the data as it was at one moment. While
// it lasts, what leaves the live catalogue counts towards [Store.Pinned] if
// the reader can still see it.
type Pin struct {
	// End makes the reader let go, and release the pin. It is nil if the reader has to finish by itself.
	End func()

	pins         *pins
	epoch        btree.Epoch
	older, newer *Pin
	// dead is what this pin sees and no newer one does.
	dead btree.Tree[remains]
}

// remains are the bytes, made in one epoch, that have left the live catalogue.
type remains struct {
	born  btree.Epoch
	bytes int64
}

var byBirth = btree.By(func(a, b remains) int { return cmp.Compare(a.born, b.born) })

// pins lists a store's pins by age.
type pins struct {
	oldest, newest *Pin
	// bytes is the sum of their remains.
	bytes int64
	// live is the writer of the live catalogue, which reports what it lets go while there is a pin.
	live *btree.Writer
	// writer is for the pins' own trees.
	writer btree.Writer
}

// Pin marks the present as a moment that a reader keeps, by a snapshot or by holding on to documents.
func (s *Store) Pin(end func()) *Pin {
	p := s.pins.insert(s.pins.newest, s.live.writer.Epoch, end)
	s.live.renew()
	return p
}

// Pinned is the memory that only pins keep alive.
func (s *Store) Pinned() int64 { return s.pins.bytes }

// OldestPin returns the pin of the earliest moment, or nil.
func (s *Store) OldestPin() *Pin { return s.pins.oldest }

// Share returns a pin on the same moment, for another reader.
func (p *Pin) Share(end func()) *Pin {
	shared := p.pins.insert(p, p.epoch, end)
	shared.dead, p.dead = p.dead, shared.dead
	return shared
}

func (l *pins) insert(after *Pin, epoch btree.Epoch, end func()) *Pin {
	p := &Pin{End: end, pins: l, epoch: epoch, dead: btree.New(byBirth)}
	next := l.oldest
	if after != nil {
		next = after.newer
	}
	l.live.Retire = l.retire
	l.link(after, p)
	l.link(p, next)
	return p
}

// link makes two pins neighbours. Nil stands for the end of the list.
func (l *pins) link(older, newer *Pin) {
	if older == nil {
		l.oldest = newer
	} else {
		older.newer = newer
	}
	if newer == nil {
		l.newest = older
	} else {
		newer.older = older
	}
}

// Release ends a pin, once. What the next older pin sees too passes to that, and the rest is free.
func (p *Pin) Release() {
	if p == nil || p.pins == nil {
		return
	}
	l, heir := p.pins, p.older
	var it btree.Iter[remains]
	for it.Last(&p.dead) && (heir == nil || it.Item().born > heir.epoch) {
		freed, _ := p.dead.Delete(&l.writer, it.Item())
		l.bytes -= freed.bytes
	}
	if heir != nil {
		if p.dead.Len() > heir.dead.Len() {
			p.dead, heir.dead = heir.dead, p.dead
		}
		for r := range p.dead.All() {
			heir.inherit(r)
		}
	}
	if l.link(heir, p.newer); l.oldest == nil {
		l.live.Retire = nil
	}
	*p = Pin{}
}

func (p *Pin) inherit(r remains) {
	earlier, _ := p.dead.Get(r)
	p.dead.Set(&p.pins.writer, remains{r.born, earlier.bytes + r.bytes})
}

// retire notes that something has left the live catalogue.
func (l *pins) retire(born btree.Epoch, bytes int64) {
	if p := l.newest; born <= p.epoch && bytes > 0 {
		p.inherit(remains{born, bytes})
		l.bytes += bytes
	}
}

// allocated is about what Go's allocator sets aside for n bytes.
func allocated(n int) int64 {
	const smallest, page = 16, 8 << 10
	step := page
	if n <= 4*page {
		step = max(smallest, 1<<bits.Len(uint(n))/16)
	}
	return int64((n + step - 1) / step * step)
}
