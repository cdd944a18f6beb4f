package connectionleak

import (
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// onePool is the default of maxPoolSize, with a few monitors.
const onePool = 110

// climb is one process's leak.
type climb struct {
	first, last history.Sighting
	growth      int
	// newClients is set if monitors came with the connections, and abandoned if the older ones are known to lie unused.
	newClients, abandoned, turnedAway bool
	// end is the close of one of them, if they closed together.
	end history.Close
	// climbs counts those of the finding.
	climbs int
}

func (m *member) opened() time.Time { return m.conn.Start().Time }

func count(members []*member, fits func(*member) bool) (n int) {
	for _, m := range members {
		if fits(m) {
			n++
		}
	}
	return n
}

// judge looks at the connections that a client has open now, or had when they closed together.
func (c *checker) judge(into rule.Groups[climb], cl *client) {
	if !c.Reached(int64(len(cl.members)), leastConnections) {
		return
	}
	members, at := cl.lastOpen(c.Now())
	members = c.latestRun(members)
	if len(members) < 2 {
		return
	}
	first, last := members[0], members[len(members)-1]
	found := climb{
		first: first.conn.Seen(first.conn.Start()), last: last.conn.Seen(last.conn.Start()),
		growth: min(len(members), last.level-first.level+1), turnedAway: cl.turnedAway.After(last.opened()), end: members[len(members)/2].conn.Close(),
	}
	length, latest := last.opened().Sub(first.opened()), rule.Later(last.opened(), cl.turnedAway)
	if !c.Reached(int64(found.growth), leastConnections) || length < c.Duration(leastSeconds) || at.Sub(latest) > length/3 || !steady(members) || !c.leaks(members, &found) {
		return
	}
	w := rule.From(first.conn)
	for i, m := range members {
		into.Add(w, m.conn.Seen(m.conn.Start()), func() rule.Note {
			return rule.Note{Text: fmt.Sprintf("opens connection %d of %d that stay open", i+1, len(members))}
		})
	}
	f := into.Again(w, found.last.Time)
	if f == nil {
		return
	}
	found.climbs = f.climbs + 1
	if found.growth >= f.growth {
		*f = found
	}
	f.climbs = found.climbs
}

// lastOpen returns the members that are open, or that were when most of them closed, and that time.
func (cl *client) lastOpen(now time.Time) ([]*member, time.Time) {
	at, since := now, now.Add(time.Nanosecond)
	if cl.ending() {
		var closes []time.Time
		for _, m := range cl.members[:len(cl.members)/2] {
			if !m.closed.IsZero() {
				closes = append(closes, m.closed)
			}
		}
		slices.SortFunc(closes, time.Time.Compare)
		at = closes[len(closes)/2]
		since = at.Add(-together)
	}
	return slices.DeleteFunc(slices.Clone(cl.members), func(m *member) bool {
		return m.opened().After(at) || !m.closed.IsZero() && m.closed.Before(since) || m.conn.Internal()
	}), at
}

// latestRun leaves out the connections that a long pause parts from the rest, such as a pool from before the leak.
func (c *checker) latestRun(members []*member) []*member {
	from := 0
	for i := 1; i < len(members) && c.Reached(int64(len(members)-i), leastConnections); i++ {
		if members[i].opened().Sub(members[i-1].opened()) > members[len(members)-1].opened().Sub(members[i].opened())/2 {
			from = i
		}
	}
	return members[from:]
}

// steady reports whether the open connections grew in each quarter of the time.
func steady(members []*member) bool {
	first, last := members[0], members[len(members)-1]
	level, i := first.level, 0
	for quarter := range time.Duration(4) {
		until := first.opened().Add(last.opened().Sub(first.opened()) * (quarter + 1) / 4)
		for i+1 < len(members) && !members[i+1].opened().After(until) {
			i++
		}
		if members[i].level-level <= (last.level-first.level)/16 {
			return false
		}
		level = members[i].level
	}
	return true
}

// leaks tells a leak from a pool that fills and a fleet that starts, both of which go on using their older connections.
func (c *checker) leaks(members []*member, found *climb) bool {
	older, middle := members[:len(members)/3], members[len(members)*2/3].opened()
	worked := count(older, func(m *member) bool { return !m.used.IsZero() })
	inUse := count(older, func(m *member) bool { return m.used.After(middle) })
	monitors := count(members, func(m *member) bool { return m.used.IsZero() && !m.loggedIn })
	length, conn := found.last.Time.Sub(found.first.Time), members[0].conn
	found.newClients = monitors >= max(10, len(members)/20)
	switch {
	case conn.Logged():
		found.newClients = found.newClients && slices.ContainsFunc(members, func(m *member) bool { return m.loggedIn })
		return length >= 3*c.Duration(leastSeconds) && (found.newClients || found.growth > onePool)
	case conn.Wire().Encrypted:
		found.newClients, found.abandoned = false, inUse <= len(older)/20
	default:
		found.abandoned = inUse <= worked/10
	}
	// No fleet starts process after process at one address for this long.
	const endless = 10 * time.Minute
	return found.abandoned || found.newClients && length >= endless && found.growth > onePool
}

func verdict(g *rule.Group[climb]) rule.Verdict {
	f, client := &g.Figures, words.Client(g.Client, g.Application)
	length := f.last.Time.Sub(f.first.Time)
	perMinute := float64(f.growth) / length.Minutes()
	pace := words.Whole(perMinute) + " a minute"
	if perMinute < 2 {
		pace = words.Whole(60*perMinute) + " an hour"
	}
	v := rule.Verdict{
		Severity: finding.Warning, Metrics: rule.Metrics{"growth": float64(f.growth), "per_minute": perMinute, "seconds": length.Seconds()},
		Story: []rule.Moment{{At: f.first, Text: client + " begins to open connections that it does not close"}},
	}
	why := "That is how clients look that are created again and again, and never closed."
	if f.newClients {
		v.Cause, why = "new-client", "They come with monitors of their own, so it creates one MongoClient after another and closes none."
	}
	end := "Unless it stops, the server will run out of connections."
	switch {
	case f.turnedAway:
		end = "The server then turned new connections away."
	case f.end.By == wire.Server:
		end = "The server closed them at " + words.Clock(f.end.At.Time) + "."
	case !f.end.At.Time.IsZero():
		end = "They closed together at " + words.Clock(f.end.At.Time) + ", as when a process ends."
	}
	v.Summary = words.Sentences(
		fmt.Sprintf("The open connections of %s climbed by %s in %s, %s%s.", client, words.Whole(float64(f.growth)), words.Duration(length), pace,
			words.When(f.abandoned, ", while the older ones lay unused")),
		why, end, words.When(f.climbs > 1, "That is the largest of %d climbs.", f.climbs))
	return v
}
