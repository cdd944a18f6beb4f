package errorburst

import (
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/burst"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// large is the share of errors that is too high even if it is steady.
const large = 0.25

func (c *checker) Report(s *rule.Sheet) {
	explained := func(r *run) bool {
		return slices.ContainsFunc(s.Named, func(f *finding.Finding) bool { return r.During(f) && accountsFor(f, r) })
	}
	burst.Report(c.Pass, s, c.bursts.Episodes(nil, explained), c.judge)
}

// accountsFor reports whether a finding at the time of a run says all that there is to say of it.
func accountsFor(f *finding.Finding, r *run) bool {
	switch code, same := r.Kind, r.OfClient(f) && r.InNamespace(f); f.Rule {
	case "no-primary":
		return r.InSet(f) && (code == noReply || code.SteppingDown() || code == mongo.WriteConcernFailed || code == mongo.NoSuchTransaction)
	case "lost-reply", "dead-connection":
		return same && code == noReply
	case "write-concern-timeout":
		return same && (code == mongo.WriteConcernFailed || code == mongo.MaxTimeMSExpired)
	case "cursor-lost":
		return same && (code == mongo.CursorNotFound || code == mongo.CursorKilled)
	case "duplicate-key-on-retry":
		return same && code == mongo.DuplicateKey && 2*f.Count >= r.Hits
	case "write-conflict":
		return code.Transient() || code == mongo.NoSuchTransaction
	case "blocking-transaction":
		return r.InNamespace(f) && (code.Transient() || code == mongo.MaxTimeMSExpired || code == noReply)
	case "retry-storm":
		return same && r.Change == nil && 2*f.Count >= r.Hits
	}
	return false
}

func (c *checker) judge(e *episode) (burst.Judged, bool) {
	const several = 3
	many, unbroken := c.Reached(e.Hits, burstErrors), e.Good == 0 && e.Span() >= burst.Lasts && c.Reached(2*e.Hits, burstErrors)
	if !many && !unbroken && (e.Change() == nil || e.Change().Kind == changes.Membership || !c.Reached(several*e.Hits+1, burstErrors)) {
		return burst.Judged{}, false
	}
	risen := e.Most(func(r *run) bool { return r.Risen() && r.Share() >= c.Number(burstFactor)*r.Usual })
	name, grave := e.Runs[0].Figures.name, risen && (many || unbroken) || many && e.Sustained(large)
	if e.Most(func(r *run) bool { return r.Figures.routine }) {
		grave = grave && isGrave(e, risen)
		if !grave && !risen {
			return burst.Judged{}, false
		}
	}
	circumstances, story := c.bursts.Circumstances(e)
	failed, fail := "failed with "+name, "fail with "+name
	if e.Kind == noReply {
		failed, fail = "got no reply before their connections ended", "get no reply"
	}
	count := words.Counted(e.Hits, "operation")
	if e.Good > 0 {
		count = fmt.Sprintf("%s of %s (%s)", words.Whole(float64(e.Hits)), words.Counted(e.Hits+e.Good, "operation"), words.Percent(e.Share()))
	}
	return burst.Judged{Detail: name, Verdict: rule.Verdict{
		Severity: e.Severity(grave), Metrics: rule.Metrics{"worst_share": e.Share()},
		Summary: words.Sentences(
			fmt.Sprintf("%s, %s from %s %s: %s.", e.When(), count, e.Clients(), failed, e.Shapes(c.Pass)),
			words.When(e.Most(func(r *run) bool { return r.Before == 0 }) && e.Good == 0 && circumstances == "", "The input shows none of them succeed before."),
			circumstances),
		Advice: advice(e),
		Story:  append(story, rule.Moment{At: e.First, Text: fmt.Sprintf("operations from %s begin to %s", e.Clients(), fail)}),
	}}, true
}

// isGrave judges a burst of an error that healthy applications meet too. It is grave if a change
// came before it, if work that used to succeed now fails, or if one new key after another collides.
func isGrave(e *episode, risen bool) bool {
	const nearlyAll = 0.9
	fresh := e.Kind == mongo.DuplicateKey && e.Most(func(r *run) bool { return 2*r.Figures.contended < r.Hits })
	switch {
	case risen:
		return e.Change() != nil || e.Share() >= nearlyAll || fresh && e.Share() >= large
	case e.Share() < nearlyAll:
		return false
	}
	return fresh
}

func advice(e *episode) string {
	undo := ""
	if change := e.Change(); change != nil {
		undo = fmt.Sprintf("Undo the %s if it was not meant, or else make the client fit it.", change.Command)
	}
	var remedy string
	switch code := e.Kind; {
	case code == noReply:
		remedy = "Look in the server's log, and that of any proxy between, for why the connections ended. If the client closed them, its timeout is too short."
	case code == mongo.Unauthorized:
		remedy = "Compare the user's roles with the commands that fail."
	case code == mongo.MaxTimeMSExpired:
		remedy = "Run explain on the query to see whether it still uses its index, and look at the server's load."
	case code == mongo.OutOfDiskSpace:
		remedy = "Free disk space on the server."
	case code.SteppingDown():
		remedy = "Check the members' states with rs.status(), and that the client connects to the set and not to one member."
	}
	return words.Sentences(undo, remedy, words.When(undo != "" && remedy == "", "The evidence has the server's message."))
}
