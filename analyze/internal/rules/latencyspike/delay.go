package latencyspike

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/flows"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/transport"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// delayed takes a reply that the network held up beyond the capture, where the operation's own time does not show it.
// All replies on a path are one flow.
func (c *checker) delayed(d transport.Delay) {
	const mostGood = 100
	if d.Took < c.floor || float64(d.Took) < c.factor*float64(d.Usual) || d.Conn.Internal() {
		return
	}
	key := pathOf(d.Conn)
	f := c.bursts.Flow(flows.Key(key))
	for range min(c.load.takeReplies(key)-1, mostGood) {
		c.bursts.Good(f, d.At.Time)
	}
	s := sample{asked: d.Conn.Seen(d.At), ended: d.At.Time.Add(d.Took), spent: wire.Split{Network: d.Took}}
	hit := c.hit(&s, d.Usual)
	hit.Describe = func() rule.Note {
		return rule.Note{Text: fmt.Sprintf("a reply to %s is acknowledged after %s, against the usual %s",
			rule.ClientOf(d.Conn), words.Duration(d.Took), words.Duration(d.Usual))}
	}
	r := c.bursts.Hit(f, hit)
	c.account(r, &f.State, &s, d.Usual)
}
