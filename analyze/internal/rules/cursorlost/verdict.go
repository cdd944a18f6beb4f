package cursorlost

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// manyStreams is how many lost change streams are more than their resuming makes up for.
const manyStreams = 10

// ways has the cause of each way, and the detail that tells its findings apart.
var ways = [...]struct{ cause, detail string }{
	timedOut:  {"timeout", "timed out"},
	older:     {"timeout", "older than the input"},
	strayed:   {"other-server", "on another server"},
	killed:    {"killed", "killed"},
	restarted: {"killed", "restart"},
	vanished:  {"killed", "gone"},
}

type figures struct {
	parties           rule.Parties
	first             loss
	at                history.Sighting
	shortest, longest time.Duration
	streams           int64
}

func whereOf(op *history.Op, w way) rule.Where {
	return rule.From(op.Conn()).In(op.Namespace()).With(ways[w].detail)
}

func (f *figures) add(l loss, op *history.Op, stream bool) {
	if f.at.Conn == nil {
		f.first, f.at, f.shortest = l, op.Asked(), l.pause
	}
	f.parties.Add(op.Conn())
	f.shortest, f.longest = min(f.shortest, l.pause), max(f.longest, l.pause)
	if stream {
		f.streams++
	}
}

func (l loss) note() rule.Note {
	switch {
	case l.way == killed:
		return rule.Note{Text: fmt.Sprintf("getMore finds no cursor after the %s in %s", l.kill.command, l.kill.at), Related: []wire.Position{l.kill.at.Position}}
	case l.last.Conn == nil:
		return rule.Note{Text: "getMore finds no cursor, and the input does not show it being opened"}
	}
	return rule.Note{
		Text:    fmt.Sprintf("getMore finds no cursor, %s after its last batch in %s", words.Duration(max(0, l.pause)), l.last),
		Related: []wire.Position{l.last.Position},
	}
}

func (c *checker) Report(s *rule.Sheet) {
	// Cursors that were never seen open go with the client's other losses, where those show a cause.
	groups, named := slices.Collect(c.groups.Draft().All), map[rule.Where]*rule.Group[figures]{}
	for _, g := range groups {
		named[g.Where] = g
	}
	groups = slices.DeleteFunc(groups, func(g *rule.Group[figures]) bool {
		known := cmp.Or(named[g.With(ways[strayed].detail)], named[g.With(ways[timedOut].detail)])
		if known == nil || g.Figures.first.way != older {
			return false
		}
		known.Merge(c.Pass, &g.Tally)
		if at := g.Figures.at; at.Time.Before(known.Figures.at.Time) {
			known.Figures.at = at
		}
		return true
	})
	for _, g := range groups {
		w := g.Where
		w.Server = g.Figures.parties.Narrow(w).Server
		s.Add(w, &g.Tally, verdict(g))
	}
}

func verdict(g *rule.Group[figures]) rule.Verdict {
	f, client := &g.Figures, words.Client(g.Client, g.Application)
	why, advice := f.explain()
	v := rule.Verdict{
		Severity: finding.Warning, Cause: ways[f.first.way].cause, Advice: advice,
		Summary: fmt.Sprintf("%s of %s by %s failed half-way with CursorNotFound. %s", words.Counted(g.Count, "read"), g.Namespace, client, why),
		Story:   []rule.Moment{{At: f.at, Text: fmt.Sprintf("%s loses a cursor on %s", client, g.Namespace)}},
	}
	if k := f.first.kill; f.first.way == killed {
		v.Story = append([]rule.Moment{{At: k.at, Text: fmt.Sprintf("%s sends %s", k.sender(), k.command)}}, v.Story...)
	}
	if f.first.way == timedOut {
		v.Metrics = rule.Metrics{"idle_seconds": f.shortest.Seconds()}
	}
	if f.streams == g.Count && g.Count < manyStreams {
		v.Severity, v.Advice = finding.Info, "Nothing, if the driver resumes these change streams."
	}
	return v
}

func (k kill) sender() string {
	client := k.at.Conn.Owner()
	return words.Client(client.Address(), cmp.Or(client.Application(), client.Driver()))
}

func (f *figures) explain() (why, advice string) {
	const (
		promptly = "Ask for smaller batches (batchSize), so that each getMore follows sooner, or page by _id with a new query each time."
		resume   = "Have the client start again from the last _id that it read."
	)
	switch l := f.first; l.way {
	case timedOut:
		why = fmt.Sprintf("The client left a cursor unread for %s or more between batches, and the server timed it out.", words.Duration(f.shortest))
		if f.shortest < defaultTimeout {
			return why, promptly + " Check cursorTimeoutMillis too: by default a server waits ten minutes."
		}
		return why, promptly
	case older:
		return "The cursors were opened before the input and have most likely timed out since, unless they were opened on another server.", promptly
	case strayed:
		return "The getMore went to another server than the one that holds the cursor, as happens behind a balancer that spreads a client's connections.",
			"List each mongos in the client's URI instead of the balancer, or have the balancer keep each client on one server."
	case killed:
		return fmt.Sprintf("%s ended the first with %s at %s.", l.kill.sender(), l.kill.command, words.Clock(l.kill.at.Time)),
			"Stop that client from killing cursors that are in use. " + resume
	case restarted:
		return "The server restarted between two batches, and no cursor survives that.", resume
	}
	return "The cursor was in steady use on its own server, so something that the input does not show killed it.",
		"Look in the server's log for killCursors, killAllSessions or a rollback at that time."
}
