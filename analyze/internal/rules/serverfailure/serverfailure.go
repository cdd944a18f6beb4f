// Package serverfailure is the rule server-failure: a server fails to start, or dies.
package serverfailure

import (
	"cmp"
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Rule is server-failure.
var Rule = &rule.Rule{
	Name: "server-failure", Unit: "failures",
	Title: "A server fails to start, or dies",
	Doc: "A server's log shows a fatal error, an exit with an error code, or a start that finds no clean shutdown before it. " +
		"Each process counts once, and the finding gives the reason.",
	Silent: "A clean restart, and errors that the server survives.",
	Fix:    "Read the log's entries just before the line in the evidence, mend what they name, and start the server again.",
	Input:  rule.Input{Logs: true, ConnectionsOnly: true},
	Start:  start,
}

type checker struct {
	groups rule.Groups[figures]
	// started has the latest start of each server.
	started *bounded.Table[*history.Server, history.Sighting]
	logged  bool
}

type figures struct {
	reason      string
	starts      int64
	first, last history.Sighting
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{groups: rule.NewGroups[figures](p), started: bounded.New[*history.Server, history.Sighting](history.MaxServers)}
	rule.On(p, rule.Opened, func(conn *history.Conn) { c.logged = c.logged || conn.Wire().InLog() })
	rule.On(p, rule.Troubled, func(e history.Event) { c.logged = c.logged || e.Logged })
	rule.On(p, rule.Noticed, c.noticed)
	return c
}

func (c *checker) noticed(e history.Event) {
	c.logged = true
	n, at := e.Notice, e.Conn.Seen(e.At)
	if n.Kind == wire.Started {
		c.started.Put(e.Conn.Server(), at)
	}
	if n.Kind != wire.Failed {
		return
	}
	f := c.groups.Add(rule.Where{}.To(e.Conn).With(cmp.Or(known[n.Reason].cause, n.Reason)), at, func() rule.Note {
		note := rule.Note{Text: clause(n.Reason, n.Starting)}
		if n.Error != "" {
			note.Values = rule.Named("error", captured.Text(n.Error))
		}
		return note
	})
	f.reason, f.first, f.last = n.Reason, cmp.Or(f.first, at), at
	if n.Starting {
		f.starts++
	}
}

func unclean(reason string) bool { return reason == wire.Killed || reason == wire.KilledStopping }

// clause is one failure, after the server's name.
func clause(reason string, starting bool) string {
	switch {
	case unclean(reason):
		return "starts after an unclean shutdown"
	case starting:
		return "fails to start: " + reason
	}
	return "dies: " + reason
}

func (c *checker) Report(s *rule.Sheet) {
	for g := range c.groups.All {
		f, kind := g.Figures, known[g.Figures.reason]
		v := rule.Verdict{
			Severity: finding.Warning, Cause: cmp.Or(kind.cause, "other"), Advice: kind.advice, Metrics: rule.Metrics{"failed_starts": float64(f.starts)},
			Story: []rule.Moment{{At: f.first, Text: g.Server + " " + clause(f.reason, f.starts == g.Count)}},
		}
		if f.reason == wire.DamagedData {
			v.Severity = finding.Error
		}
		outcome := "The log does not show it coming up after that."
		if up := c.started.Peek(f.last.Conn.Server()); !up.Time.Before(f.last.Time) {
			outcome = fmt.Sprintf("It last came up at %s.", words.Clock(up.Time))
			v.Story = append(v.Story, rule.Moment{At: up, Text: g.Server + " takes connections again"})
		}
		v.Summary = fmt.Sprintf("%s %s%s: %s. %s", g.Server, deed(g), words.When(g.Count > 1, " %d times in %s", g.Count, words.Duration(g.Times.Span())), f.reason, outcome)
		s.Add(g.Where, &g.Tally, v)
	}
}

func deed(g *rule.Group[figures]) string {
	switch f := g.Figures; {
	case unclean(f.reason):
		return "started after an unclean shutdown"
	case f.starts == g.Count:
		return "failed to start"
	case f.starts > 0:
		return "died or failed to start"
	}
	return "died"
}

func (c *checker) Gap() rule.Gap {
	if c.logged {
		return rule.Gap{}
	}
	return rule.Unchecked("Only a server's log shows that it failed, and why.", "Give the log beside the capture.")
}
