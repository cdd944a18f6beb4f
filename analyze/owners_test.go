package analyze_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/selection"
)

func clientsOf(report *analyze.Report) string {
	var all []string
	for _, c := range report.Clients {
		all = append(all, fmt.Sprintf("%s:%d", c.Application, c.Connections))
	}
	return strings.Join(all, " ")
}

func TestOlderConnectionsBelongToTheirClient(t *testing.T) {
	const inSession, monitor = `{"find": "c", "lsid": {"id": 1}}`, `{"hello": 1, "maxAwaitTimeMS": 10000}`
	older, other := wiretest.Client{MidStream: true}, wiretest.Client{Application: "other"}
	lose := func(c *wiretest.Conn) { c.Send(ruletest.Order).Close(wire.Server) }
	for _, tc := range []struct {
		name, clients, findings string
		play                    func(*wiretest.Script)
	}{
		{"named later", "shop:2", "shop:1", func(s *wiretest.Script) { lose(s.Connect(older)); s.Connect(shop) }},
		{"cases on both kinds", "shop:3", "shop:3", func(s *wiretest.Script) {
			first, second := s.Connect(older), s.Connect(older)
			lose(first)
			lose(s.Connect(shop))
			lose(second)
		}},
		{"a second name turns up", ":1 other:1 shop:1", ":1", func(s *wiretest.Script) {
			s.Connect(shop)
			lose(s.Connect(older))
			s.Connect(other)
		}},
		{"a session tells two names apart", "shop:2 other:1", "shop:1", func(s *wiretest.Script) {
			lose(s.Connect(older).Send(inSession).Batch(0, ""))
			s.Connect(other)
			s.Connect(shop).Send(inSession).Batch(0, "")
		}},
		{"a tool that starts beside it", ":1 other:1", ":1", func(s *wiretest.Script) {
			c := s.Connect(older).Send(inSession).Batch(0, "")
			s.Connect(other).Send(monitor)
			lose(c)
		}},
		{"monitors that are opened again", "shop:2", "shop:1", func(s *wiretest.Script) { lose(s.Connect(older)); s.Connect(shop).Send(monitor) }},
		{"a member on the same host", ":1 other:1", ":1", func(s *wiretest.Script) {
			lose(s.Connect(older))
			s.Connect(wiretest.Client{Application: "other", Internal: true})
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			report := ruletest.Analyzed(t, analyze.Config{}, tc.play)
			var found []string
			for _, f := range ruletest.FindingsOf(report, "lost-reply") {
				found = append(found, fmt.Sprintf("%s:%d", f.Application, f.Count))
			}
			equal(t, "clients", clientsOf(report), tc.clients)
			equal(t, "findings", strings.Join(found, " "), tc.findings)
		})
	}
}

func TestAClientIsSelectedByANameThatComesLater(t *testing.T) {
	s := wiretest.New(t)
	s.Connect(wiretest.Client{MidStream: true}).Send(ruletest.Order).Close(wire.Server)
	s.Connect(wiretest.Client{MidStream: true, Address: "10.0.0.6"}).Send(ruletest.Order).Close(wire.Server)
	s.Connect(shop)
	events, owners := s.Finish(), new(history.Owners)
	history.New(owners.Observe).Feed(events)

	analyzer, err := analyze.New(analyze.Options{Selection: &selection.Selection{Clients: []selection.Client{selection.ParseClient("shop")}}})
	fails(t, err, "")
	h := history.New(analyzer.Observe)
	h.Know(owners)
	h.Feed(events)
	report := analyzer.Report(analyze.Capture{}, nil)
	equal(t, "clients", clientsOf(report), "shop:2")
	equal(t, "findings", ruletest.Outline(ruletest.FindingsOf(report, "lost-reply")), "warning 1")
}
