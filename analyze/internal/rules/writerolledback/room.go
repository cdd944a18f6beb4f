package writerolledback

import "slices"

// maxSpare bounds the pages that wait to be used again.
const maxSpare = 16

func (c *checker) newPage() *page {
	if len(c.spare) == 0 {
		return new(page)
	}
	p := c.spare[len(c.spare)-1]
	c.spare = c.spare[:len(c.spare)-1]
	return p
}

func (c *checker) free(p *page) {
	if len(c.spare) < maxSpare {
		p.clear()
		c.spare = append(c.spare, p)
	}
}

// lastPage returns a page of the ledger that has room.
func (c *checker) lastPage(l *ledger) *page {
	if len(l.pages) == 0 || l.pages[len(l.pages)-1].full() {
		l.release(c.free)
		c.makeRoom(l.reign.Successor != nil, maxPages-1)
		l.pages = append(l.pages, c.newPage())
	}
	return l.pages[len(l.pages)-1]
}

// makeRoom cuts the ledgers of either the running or the ended reigns down to a number of pages. The longest loses its oldest.
func (c *checker) makeRoom(ended bool, pages int) {
	for {
		total, longest := 0, new(ledger)
		for _, l := range c.ledgers {
			if (l.reign.Successor != nil) != ended {
				continue
			}
			if total += len(l.pages); len(l.pages) > len(longest.pages) {
				longest = l
			}
		}
		if total <= pages {
			return
		}
		longest.forgotten = max(longest.forgotten, longest.pages[0].last)
		c.free(longest.pages[0])
		longest.pages = slices.Delete(longest.pages, 0, 1)
	}
}

// tidy gives up the writes that are safe, and the reigns that have none left.
func (c *checker) tidy() {
	c.watched = c.watched[:0]
	c.makeRoom(true, maxPages)
	c.ledgers = slices.DeleteFunc(c.ledgers, func(l *ledger) bool {
		l.release(c.free)
		next := l.reign.Successor
		if next == nil || next.Writable.Conn == nil {
			return false
		}
		if c.Since(next.Writable.Time) > readsFor {
			l.inserts = nil
			return l.forgotten <= l.reign.Committed && !l.damaged()
		}
		if l.inserts == nil {
			l.index()
		}
		if len(l.inserts) > 0 {
			c.watched = append(c.watched, l)
		}
		return false
	})
}
