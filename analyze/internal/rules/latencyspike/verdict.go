package latencyspike

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/burst"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// The causes.
const (
	byServer  = "server"
	byNetwork = "network"
	byClient  = "client"
	byBlocker = "blocked"
	// undecided is for requests that are still in flight, whose time is split only when they end.
	undecided = ""
)

func (f *figures) cause() string {
	network := f.spent.Network - f.path
	switch most := max(f.spent.Server, network, f.spent.Client); {
	case most == f.spent.Server && 2*f.blocked >= most && f.blocked > 0:
		return byBlocker
	case most == f.spent.Server && f.inFlight > 0 && time.Duration(f.inFlight)*f.worst >= most/2:
		return undecided
	case most == f.spent.Server:
		return byServer
	case most == network:
		return byNetwork
	}
	return byClient
}

func (c *checker) Report(s *rule.Sheet) {
	named := slices.Clone(s.Named)
	for _, f := range c.leftOut.All() {
		named = append(named, f)
	}
	named = slices.DeleteFunc(named, func(f *finding.Finding) bool { return accountsFor[f.Rule] == nil })
	explained := func(r *run) bool {
		// A request without a reply seems to wait until its connection ends, which can be long after its fault.
		return slices.ContainsFunc(named, func(f *finding.Finding) bool {
			return (r.During(f) || r.Figures.unanswered == r.Hits && r.BeganDuring(f)) && accountsFor[f.Rule](f, r)
		})
	}
	burst.Report(c.Pass, s, c.bursts.Episodes(c.waiting(), explained), c.judge)
}

// waiting has a run for each operation that is still in flight after a long time, as in a live analysis of a stall.
func (c *checker) waiting() (runs []*run) {
	for _, conn := range slices.SortedFunc(c.open, func(a, b *history.Conn) int { return cmp.Compare(a.ID(), b.ID()) }) {
		call := conn.InFlight()
		if call == nil || conn.Closing() || !isTimed(call) || c.hidden(conn) || c.captured.Sub(call.Asked().Time) < burst.Lasts {
			continue
		}
		s := sample{op: call.Unanswered(), asked: call.Asked()}
		s.await(c.captured)
		f := c.bursts.Known(sized(c.flows.Of(call), s.op))
		s.baseline = f.State.samples > 0
		usual := f.State.usual(&s)
		if usual > 0 && float64(s.spent.Total()) >= c.factor*float64(usual) {
			r := c.bursts.Begin(f, c.hit(&s, usual))
			r.Add(c.Pass, c.hit(&s, usual))
			c.account(r, &f.State, &s, usual)
			r.Figures.inFlight = 1
			runs = append(runs, r)
		}
	}
	return runs
}

// accountsFor has, by rule, whether a finding at the time of a run says all that there is to say of it.
var accountsFor = map[string]func(*finding.Finding, *run) bool{
	"no-primary":   func(f *finding.Finding, r *run) bool { return r.InSet(f) },
	"network-loss": func(f *finding.Finding, r *run) bool { return r.Figures.cause() == byNetwork && r.OfClient(f) },
	"slow-reader":  func(f *finding.Finding, r *run) bool { return r.Figures.cause() == byClient && r.OfClient(f) },
	"dead-connection": func(f *finding.Finding, r *run) bool {
		return (r.Figures.cause() == byNetwork || r.Figures.unanswered > 0) && r.OfClient(f)
	},
	"blocking-transaction": func(f *finding.Finding, r *run) bool {
		// A command that queues behind a transaction can hold up other collections too. All is let through at once.
		cause := r.Figures.cause()
		return cause == byBlocker && r.Figures.blocker.change == nil || cause == byServer && r.Last.Sub(f.Last).Abs() < time.Second/2
	},
	"destructive-write": func(f *finding.Finding, r *run) bool {
		return f.Cause == "scans" && f.Namespace == r.Namespace.String() && r.Figures.cause() == byServer
	},
	"write-concern-timeout": func(_ *finding.Finding, r *run) bool { return r.Figures.writes && r.Figures.cause() == byServer },
	"write-conflict": func(f *finding.Finding, r *run) bool {
		return r.Figures.writes && r.InNamespace(f) || r.Shape == "commitTransaction" && r.OfClient(f)
	},
}

// sum adds up the figures of an episode. Its usual latency is that of the run with most hits.
func sum(e *episode) figures {
	all := figures{writes: true}
	var most int64
	for _, r := range e.Runs {
		f := &r.Figures
		all.spent = all.spent.Plus(f.spent)
		all.blocked, all.replication, all.remote = all.blocked+f.blocked, all.replication+f.replication, all.remote+f.remote
		all.blocker, all.surge = cmp.Or(all.blocker, f.blocker), cmp.Or(all.surge, f.surge)
		all.writes, all.unanswered = all.writes && f.writes, all.unanswered+f.unanswered
		all.inFlight += f.inFlight
		all.path, all.readsOn = all.path+f.path, all.readsOn || f.readsOn
		if f.worst > all.worst {
			all.worst, all.overtaken = f.worst, f.overtaken
		}
		if r.Hits > most && f.usual > 0 {
			most, all.usual = r.Hits, f.usual
		}
	}
	return all
}

func (c *checker) judge(e *episode) (burst.Judged, bool) {
	const several = 3
	all, most := sum(e), 0.7
	if all.cause() == byNetwork {
		most = 0.25 // Only some of a path's delayed replies show as such.
	}
	stalled, many := all.worst >= burst.Lasts, c.Reached(e.Hits, spikeOperations)
	unbroken := e.Good == 0 && e.Span() >= burst.Lasts && c.Reached(2*e.Hits, spikeOperations)
	if !stalled && !many && !unbroken {
		return burst.Judged{}, false
	}
	// One long operation may only have had more to do, unless its flow was well known and stood still meanwhile.
	alone := e.Hits < several && (all.overtaken || !e.Most(func(r *run) bool { return r.Before >= several }))
	grave := stalled && !alone || (many || unbroken) && e.Sustained(most) || many && all.spent.Total() >= 2*e.Span()

	why, advice, story := c.explain(e, &all)
	if all.cause() == byServer || all.cause() == undecided {
		circumstances, moments := c.bursts.Circumstances(e)
		why, story = words.Sentences(why, circumstances), append(story, moments...)
	}
	mean := all.spent.Total() / time.Duration(e.Hits)
	took := fmt.Sprintf("took %s on average and up to %s", words.Duration(mean), words.Duration(all.worst))
	if e.Hits == 1 {
		took = "took " + words.Duration(all.worst)
	}
	return burst.Judged{Detail: all.cause(), Verdict: rule.Verdict{
		Severity: e.Severity(grave), Cause: all.cause(), Advice: advice,
		Metrics: rule.Metrics{
			"worst_seconds": all.worst.Seconds(), "server_seconds": all.spent.Server.Seconds(),
			"network_seconds": all.spent.Network.Seconds(), "client_seconds": all.spent.Client.Seconds(),
		},
		Summary: words.Sentences(
			words.Join(": ", fmt.Sprintf("%s, %s from %s %s%s", e.When(), words.Counted(e.Hits, "operation"), e.Clients(), took,
				words.When(all.usual > 0, ", against the usual %s", words.Duration(all.usual))), e.Shapes(c.Pass))+".",
			words.When(all.unanswered > 0, "%s had no reply.", words.Whole(float64(all.unanswered))), why),
		Story: append(story, rule.Moment{At: e.First, Text: fmt.Sprintf("operations from %s on %s begin to stall, for %s", e.Clients(), e.Server.Name(), words.Duration(e.Span()))}),
	}}, true
}

// explain says where the time went and what to do about it.
func (c *checker) explain(e *episode, all *figures) (why, advice string, story []rule.Moment) {
	share := func(part time.Duration) string { return words.Percent(part.Seconds() / all.spent.Total().Seconds()) }
	switch change := all.blocker.change; all.cause() {
	case byNetwork:
		return fmt.Sprintf("The network took %s of that time, not the server.", share(all.spent.Network)),
			fmt.Sprintf("Check the path between the client and %s for delay, loss and a full link.", e.Server.Name()), nil
	case undecided:
		return "Whether the server or the network holds them up will show when they end.",
			fmt.Sprintf("See whether %s answers a new connection, and look at db.currentOp() there.", e.Server.Name()), nil
	case byClient:
		return fmt.Sprintf("The client took %s of that time, to send its requests or to read the replies.", share(all.spent.Client)),
			"Look in the client for garbage collection, a blocked event loop or a CPU limit.", nil
	case byBlocker:
		if change == nil {
			return fmt.Sprintf("They were blocked by %s.", all.blocker.words), "Find the holder with db.currentOp(), and end it or make it shorter.", nil
		}
		advice = fmt.Sprintf("Run %s when the collection is quiet, and see that no open transaction makes it wait.", change.Command)
		if change.Kind == changes.Lock {
			advice = "Release the lock with db.fsyncUnlock(), and take backups from a hidden secondary."
		}
		return fmt.Sprintf("They were blocked: at %s, %s.", words.Clock(change.At.Time), change), advice, []rule.Moment{change.Moment()}
	}
	suspect, advice := c.suspect(e, all)
	return words.Sentences(fmt.Sprintf("The server took %s of that time, not the network.", share(all.spent.Server)), suspect), advice, nil
}

// suspect says what the input shows of why a server was slow. Without advice the rule's own applies.
func (c *checker) suspect(e *episode, all *figures) (why, advice string) {
	const shardAdvice, replicationAdvice = "Look at that shard's log, CPU and disk.",
		"Check the secondaries' state and lag with rs.status(), and give writes a wtimeout so that they do not hang."
	if len(e.Behind) > 0 {
		slowest := slices.MaxFunc(e.Behind, func(a, b *episode) int { return cmp.Compare(sum(a).spent.Total(), sum(b).spent.Total()) })
		return fmt.Sprintf("It is a mongos, and waited for the shard at %s, which took up to %s.", slowest.Server.Name(), words.Duration(sum(slowest).worst)), shardAdvice
	}
	lock := c.changes.Latest(e.Server.Deployment(), e.Last, func(change *changes.Change) bool {
		return change == c.changes.Locked(change.At.Conn.Server(), e.First.Time.Add(e.Span()/2))
	})
	switch heavy := c.heaviest(e); {
	case 2*all.remote > all.spent.Server:
		return "Its log says that it waited for its shards.", "Look in the shards' logs for the one that was slow then."
	case all.writes && lock != nil:
		return fmt.Sprintf("Only writes were slow, and a member was locked: %s.", lock), replicationAdvice
	case 2*all.replication > all.spent.Server:
		return "Its log says that they waited for the write concern, that is, for the secondaries.", replicationAdvice
	case heavy != nil:
		return fmt.Sprintf("At the same time %s began heavy work: %s, %s of up to %s.", rule.ClientOf(heavy.First.Conn),
				cmp.Or(heavy.Words(c.Pass), "encrypted"), words.Counted(heavy.Hits, "operation"), words.Duration(heavy.Figures.worst)),
			"Give that work an index, run less of it at once, or move it to a secondary."
	case all.surge != "":
		return "At the same time " + all.surge + ".", "Throttle that client, or give the server more capacity."
	case all.writes && all.readsOn && e.Server.Role() != mongo.Standalone:
		return "Only writes were slow while reads went on, which points to the write concern's wait for a majority, or to the disk.", replicationAdvice
	case all.writes && all.readsOn:
		return "Only writes were slow while reads went on, which points to the disk or a lock.", ""
	}
	return "", ""
}

// heaviest finds the flow that began with an episode, was slow all along, and kept its server busy for most of it.
func (c *checker) heaviest(e *episode) (heaviest *run) {
	const lead, lag = 10 * time.Second, 500 * time.Millisecond
	busy := e.Span() / 2
	for _, r := range c.heavy {
		began := r.First.Time.After(e.First.Time.Add(-lead)) && r.First.Time.Before(e.First.Time.Add(lag))
		hit := slices.ContainsFunc(e.Runs, func(slow *run) bool {
			return slow.Shape == r.Shape && slow.First.Conn.Client().Same(r.First.Conn.Client())
		})
		if began && !hit && r.First.Conn.Server().Member() == e.Server && r.Figures.usual == 0 && r.Hits > 0 && e.Overlaps(r.First.Time, r.Last) && r.Figures.spent.Server > busy {
			heaviest, busy = r, r.Figures.spent.Server
		}
	}
	return heaviest
}
