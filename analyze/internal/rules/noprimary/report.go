package noprimary

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// burst is the fewest connections after an outage that are worth a mention.
const burst = 5

// outage is one that counts.
type outage struct {
	*topology.Outage
	arrivals
	lasted time.Duration
	cause  topology.Cause
}

type figures struct {
	total   time.Duration
	longest outage
}

func (c *checker) Report(s *rule.Sheet) {
	groups := rule.NewDraft[figures](c.Pass)
	for known := range c.topology.Outages() {
		began, until := known.Began(), known.Until(c.Now())
		o := outage{Outage: known, lasted: until.Sub(began.Time), arrivals: *cmp.Or(c.rushes.Peek(known), new(arrivals))}
		if o.Former != nil {
			o.cause = o.Former.Cause
		}
		if o.lasted <= 0 || o.lasted < c.Duration(shortest) || o.unnoticed() || o.founding() {
			continue
		}
		w := rule.Where{Detail: o.Set()}
		if w.Detail == "" {
			w.Server = began.Conn.Server().Name()
			if o.Former != nil {
				w.Server = o.Former.Server().Name()
			}
		}
		f := groups.AddUntil(w, c.asSelected(&o), until, o.note)
		if c.SelectedTime(began.Time) || c.SelectedTime(until) {
			groups.Again(w, until)
		}
		if f.total += o.lasted; o.lasted > f.longest.lasted {
			f.longest = o
		}
	}
	for g := range groups.All {
		s.Add(g.Where, &g.Tally, g.Figures.verdict(g.Count))
	}
}

// unnoticed reports whether the set was asked for the outage, and the traffic shows no application at work around it.
func (o *outage) unnoticed() bool {
	planned := o.cause == topology.ByStepDown || o.cause == topology.ByShutdown
	return planned && o.Ended.Conn != nil && o.Former.Captured && len(o.waiting()) == 0
}

// founding reports whether the set is new, and has its first election.
func (o *outage) founding() bool { return o.Former == nil && o.Next != nil && o.Next.Term == 1 }

// waiters has a connection of each client that was at work when the outage began, or as soon as it had ended.
func (o *outage) waiters() []*history.Conn {
	used := o.Used
	if used.Conn == nil || o.Began().Time.Sub(used.Time) > lull ||
		slices.ContainsFunc(o.clients, func(c *history.Conn) bool { return c.Client().Same(used.Conn.Client()) }) {
		return o.clients
	}
	return append(slices.Clip(o.clients), used.Conn)
}

func (o *outage) waiting() (names []string) {
	for _, conn := range o.waiters() {
		names = append(names, rule.ClientOf(conn))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (f *figures) verdict(outages int64) rule.Verdict {
	o := &f.longest
	v := rule.Verdict{
		Severity: finding.Warning, Cause: string(cmp.Or(o.cause, "unknown")), Advice: o.advice(),
		Metrics: rule.Metrics{"seconds": f.total.Seconds(), "longest_seconds": o.lasted.Seconds(), "connections_after": float64(o.connections)},
		Story:   []rule.Moment{{At: o.Began(), Text: cmp.Or(o.Set(), "the set") + " is left without a primary"}},
	}
	set, state := cmp.Or(o.Set(), "The replica set"), "had no primary"
	witness := o.OnlyWitness()
	switch {
	case witness != nil:
		set, state = witness.Name(), "knew of no primary"
		v.Story[0].Text = set + " loses sight of any primary"
	case o.Began().Conn.Logged() && (o.cause == "" || o.cause == topology.BySilence):
		state = "had no primary that a majority could reach"
	}
	length := words.When(o.Ended.Conn == nil, "at least ") + words.Duration(o.lasted)
	if outages > 1 {
		length = fmt.Sprintf("%s in %d outages; the longest, at %s, took %s", words.Duration(f.total), outages, words.Clock(o.Began().Time), length)
	}
	waiting := o.waiting()
	after := words.When(len(waiting) > 0 && (witness == nil || len(o.clients) > 0), "%s had to wait%s.", words.Listed(waiting),
		words.When(o.connections >= burst, ", and then opened a burst of %d connections", o.connections))
	v.Summary = words.Sentences(fmt.Sprintf("%s %s for %s%s.", set, state, length, o.why()), o.end(),
		words.When(witness != nil, "The input does not show whether the other members had one meanwhile."), after)
	if o.Ended.Conn != nil && !o.Next.Hearsay() {
		v.Story = append(v.Story, rule.Moment{At: o.Ended, Text: o.Next.Server().Name() + " takes writes" +
			words.When(o.connections >= burst, "; clients open %d connections to it", o.connections)})
		if o.Former != nil && o.Began().Time.Equal(o.Former.Ended.Time) {
			v.Story = v.Story[1:] // The report's story tells of the primary's end already.
		}
	}
	return v
}

func (o *outage) why() string {
	if o.Former == nil {
		return ""
	}
	former, asker := o.Former.Server().Name(), o.Former.Asker
	if o.OnlyWitness() == o.Former.Server() {
		former = "it"
	}
	switch o.cause {
	case topology.ByCrash:
		return fmt.Sprintf(" after %s crashed or was killed", former)
	case topology.BySilence:
		return fmt.Sprintf(" after %s stopped answering", former)
	case topology.ByIsolation:
		return fmt.Sprintf(": %s was cut off from a majority and stepped down", former)
	case topology.ByShutdown:
		return fmt.Sprintf(" after %s was shut down%s", former, words.When(asker != "", " by %s", asker))
	case topology.ByStepDown:
		return fmt.Sprintf(" after %s stepped down%s", former, words.When(asker != "", " at the request of %s", asker))
	}
	return fmt.Sprintf(" after %s was replaced", former)
}

// catchUp is the time from the election to the first write.
func (o *outage) catchUp() time.Duration {
	if o.Next == nil || o.Next == o.Former || o.Next.Elected.Conn == nil || o.Ended.Conn == nil {
		return 0
	}
	return o.Ended.Time.Sub(o.Next.Elected.Time)
}

func (o *outage) end() string {
	switch {
	case o.Next == nil && !o.Witnessed():
		return "The input lacks the other members, so that is how long a client is seen to search for a primary."
	case o.Next == nil:
		return "The input shows no election."
	case o.Ended.Conn == nil:
		return o.Next.Server().Name() + " was elected, but is not seen to take writes."
	case o.Next == o.Former:
		return "It then went on as primary."
	case o.Former != nil && o.Next.Server() == o.Former.Server():
		return "It was then elected again."
	case o.catchUp() >= rush:
		return fmt.Sprintf("%s was elected, and took %s to catch up.", o.Next.Server().Name(), words.Duration(o.catchUp()))
	}
	return o.Next.Server().Name() + " was elected."
}

func (o *outage) advice() string {
	var cause, length string
	switch o.cause {
	case topology.ByCrash:
		cause = fmt.Sprintf("Find out why %s died: read the end of its log, and its host's log for an out-of-memory kill.", o.Former.Server().Name())
	case topology.BySilence:
		cause = fmt.Sprintf("Check the host and the network of %s.", o.Former.Server().Name())
	case topology.ByIsolation:
		cause = fmt.Sprintf("Check the other members, and the network between them and %s.", o.Former.Server().Name())
	case topology.ByShutdown, topology.ByStepDown:
		cause = "Before taking a primary out, check that an electable secondary has caught up, and do not force it."
	default:
		cause = "Read the members' logs for why the primary was lost."
	}
	switch {
	case o.Next == nil && o.Witnessed():
		length = "A set elects a primary only while a majority of its voters reach each other."
	case o.catchUp() > o.lasted/2:
		length = "catchUpTimeoutMillis bounds the catching up, at the cost of writes that no majority has."
	case o.cause == topology.ByCrash || o.cause == topology.BySilence:
		length = "An election begins only after electionTimeoutMillis, 10 s by default."
	}
	return words.Sentences(cause, length)
}

// asSelected is the beginning of an outage. That befalls every client, so it counts if any that waited is selected.
func (c *checker) asSelected(o *outage) history.Sighting {
	began := o.Began()
	for _, conn := range o.waiters() {
		if !c.SelectedSoFar(began, mongo.Namespace{}) {
			began.Conn = conn
		}
	}
	return began
}

func (o *outage) note() rule.Note {
	note := rule.Note{Text: fmt.Sprintf("is the first sign of %s without a primary", words.Duration(o.lasted))}
	if o.Ended.Conn != nil && o.Ended.File == o.Began().File {
		note.Text, note.Related = fmt.Sprintf("%s; %s shows the next", note.Text, o.Ended), []wire.Position{o.Ended.Position}
	}
	return note
}
