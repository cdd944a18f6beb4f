package writerolledback

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// settleTime is how long after a failover the members may take to show that its writes are safe.
const settleTime = 15 * time.Second

// damage is what the end of one reign has cost.
type damage struct {
	reign *topology.Reign
	topology.Loss
	rule.Tally
	figures
	// all also counts the writes that the selection leaves out.
	all int64
	// incomplete is set if some had to make room.
	incomplete bool
}

// figures describe the selected writes.
type figures struct {
	// sure counts those that are proven gone.
	sure int64
	// first is the earliest write.
	first *write
	// actions, clients and namespaces count the writes.
	actions    map[string]int64
	clients    map[*history.Client]int64
	namespaces map[mongo.Namespace]int64
	concerns   map[int64]bool
}

func newFigures() figures {
	return figures{actions: map[string]int64{}, clients: map[*history.Client]int64{}, namespaces: map[mongo.Namespace]int64{}, concerns: map[int64]bool{}}
}

// assess returns nil for a reign that has lost nothing, as far as is known.
func (c *checker) assess(l *ledger) *damage {
	if !l.damaged() {
		return nil
	}
	loss, _ := l.loss()
	d := &damage{reign: l.reign, Loss: loss, figures: newFigures(), incomplete: l.forgotten > loss.Kept}
	for w, id := range l.after(loss.Kept) {
		gone := w.gone(loss)
		if !gone && l.reign.Suffices(w.w) {
			continue
		}
		d.all++
		before := d.Count
		selected := d.Add(c.Pass, w.asked(), w.namespace, func() rule.Note {
			note := rule.Note{Text: fmt.Sprintf("%s on %s is acknowledged, and at risk", w.action, w.namespace), Values: rule.Named("_id", captured.Of(id))}
			if gone {
				note.Text = fmt.Sprintf("%s on %s is acknowledged, and later undone", w.action, w.namespace)
			}
			if gone && !loss.Shown.Conn.Logged() {
				note.Related = []wire.Position{loss.Shown.Position}
			}
			return note
		})
		if selected && d.Count == 1 { // The first write within --since replaces those before.
			d.figures = newFigures()
		}
		if selected || d.Count > before {
			d.count(w, gone)
		}
	}
	return d
}

// until is when the incident is over.
func (d *damage) until() time.Time { return rule.Later(d.reign.Ended.Time, d.reign.Undone.Time) }

func (d *damage) count(w *write, gone bool) {
	if gone {
		d.sure++
	}
	if d.first == nil || w.nano < d.first.nano {
		d.first = w
	}
	d.actions[w.action.String()]++
	d.clients[w.conn.Owner()]++
	d.namespaces[w.namespace]++
	d.concerns[w.w] = true
}

func (c *checker) Report(s *rule.Sheet) {
	taken := map[rule.Where]bool{}
	for _, l := range c.ledgers {
		d := c.assess(l)
		if d == nil {
			continue
		}
		var v rule.Verdict
		switch next := l.reign.Successor; {
		case d.all == 0:
			v = c.fromLog(d, l)
		case s.Settled && d.sure == 0 && (next == nil || next.Writable.Conn == nil || c.Since(next.Writable.Time) < settleTime):
			continue
		case d.Count > 0:
			v = d.verdict()
		}
		if d.Count == 0 {
			continue
		}
		w := d.where()
		if taken[w] {
			w.Detail = "until " + words.Clock(l.reign.Ended.Time)
		}
		taken[w] = true
		d.Times.Stretch(d.until())
		s.Add(w, &d.Tally, v)
	}
}

func (d *damage) where() (w rule.Where) {
	if len(d.clients) == 1 {
		client := d.first.conn.Owner()
		w = rule.Where{Client: client.Address(), Application: client.Application(), Driver: client.Driver()}
	}
	if len(d.namespaces) == 1 {
		w.Namespace = commonest(d.namespaces, mongo.Namespace.Compare)[0]
	}
	w.Server = d.reign.Server().Name()
	return w
}
