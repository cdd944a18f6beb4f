package rules_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestServersOwnTrafficIsNoFinding(t *testing.T) {
	for name, play := range map[string]func(*wiretest.Script, *wiretest.Conn){
		"lost-reply":     func(_ *wiretest.Script, c *wiretest.Conn) { c.Send(ruletest.Order).Close(wire.Server) },
		"orphaned-reply": func(_ *wiretest.Script, c *wiretest.Conn) { c.Reply(`{}`) },
		"cursor-leak": func(s *wiretest.Script, c *wiretest.Conn) {
			for cursor := range int64(12) {
				c.Send(`{"find": "orders"}`).Batch(cursor+1, `{}`)
			}
			s.Wait(time.Minute)
		},
		"change-stream-stalled": func(s *wiretest.Script, c *wiretest.Conn) {
			ruletest.Starve(s, ruletest.Watch(c, 1, ruletest.PlainStream), ruletest.Order, ruletest.Stored, "")
		},
		"change-stream-restart": func(_ *wiretest.Script, c *wiretest.Conn) {
			ruletest.Watch(ruletest.Kill(ruletest.Watch(c, 1, ruletest.PlainStream), 1), 2, ruletest.PlainStream)
		},
		"change-event-invalid": func(_ *wiretest.Script, c *wiretest.Conn) {
			ruletest.Next(ruletest.Watch(c, 1, ruletest.PlainStream), 1, `{"operationType": "insert", "ns": {"db": "shop"}}`)
		},
		"redundant-scram": func(_ *wiretest.Script, c *wiretest.Conn) {
			for range 2 {
				ruletest.BeginLogin(c, "app").Reply(`{"done": true}`)
			}
		},
	} {
		for _, internal := range []bool{false, true} {
			report := ruletest.Analyzed(t, analyze.Config{}, func(s *wiretest.Script) { play(s, s.Connect(wiretest.Client{Internal: internal})) })
			if found := len(ruletest.FindingsOf(report, name)) > 0; found == internal {
				t.Errorf("%s: found is %t where internal is %t", name, found, internal)
			}
		}
	}
}
