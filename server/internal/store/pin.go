package store

import (
	"cmp"
	"container/list"
	"math/bits"

	"github.com/mongosleuth/mongosleuth/server/internal/btree"
)

// Pin stands for a reader that keeps the data as it was at one moment. While
// it lasts, what leaves the live catalogue counts towards [Store.Pinned] if
// the reader can still see it.
type Pin struct {
	// End makes the reader let go, and release the pin. It is nil if the reader has to finish by itself.
	End func()

	pins  *pins
	epoch btree.Epoch
	place *list.Element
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
	byAge list.List
	// bytes is the sum of their remains.
	bytes int64
	// live is the writer of the live catalogue, which reports what it lets go while there is a pin.
	live *btree.Writer
	// writer is for the pins' own trees.
	writer btree.Writer
}

// Pin marks the present as a moment that a reader keeps, by a snapshot or by holding on to documents.
func (s *Store) Pin(end func()) *Pin {
	p := &Pin{End: end, pins: &s.pins, epoch: s.live.writer.Epoch, dead: btree.New(byBirth)}
	p.place = s.pins.byAge.PushBack(p)
	s.live.writer.Retire = s.pins.retire
	s.live.renew()
	return p
}

// Pinned is the memory that only pins keep alive.
func (s *Store) Pinned() int64 { return s.pins.bytes }

// OldestPin returns the pin of the earliest moment, or nil.
func (s *Store) OldestPin() *Pin { return pinAt(s.pins.byAge.Front()) }

// pinAt gives nil beyond the ends of the list.
func pinAt(place *list.Element) *Pin {
	if place == nil {
		return nil
	}
	return place.Value.(*Pin)
}

// Share returns a pin on the same moment, for another reader.
func (p *Pin) Share(end func()) *Pin {
	shared := &Pin{End: end, pins: p.pins, epoch: p.epoch, dead: p.dead}
	shared.place = p.pins.byAge.InsertAfter(shared, p.place)
	p.dead = btree.New(byBirth)
	return shared
}

// Release ends a pin, once. What the next older pin sees too passes to that, and the rest is free.
func (p *Pin) Release() {
	if p == nil || p.pins == nil {
		return
	}
	l, heir := p.pins, pinAt(p.place.Prev())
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
	l.byAge.Remove(p.place)
	if l.byAge.Len() == 0 {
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
	if p := pinAt(l.byAge.Back()); born <= p.epoch && bytes > 0 {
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
