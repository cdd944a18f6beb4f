package redundantscram_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func login(c *wiretest.Conn, user string) *wiretest.Conn {
	return ruletest.BeginLogin(c, user).Reply(`{"done": true}`)
}

func speculate(s *wiretest.Script, reply string) *wiretest.Conn {
	return s.Dial(ruletest.App).Send(`{"hello": 1, "speculativeAuthenticate": {%s, "db": "admin"}, "$db": "admin"}`, ruletest.FirstStep("app")).Reply("%s", reply)
}

func TestRedundantScram(t *testing.T) {
	ruletest.Check(t, "redundant-scram", []ruletest.Scenario{
		{Name: "after each heartbeat", Want: "warning 5 after-hello", Says: "3,598 an hour", Play: func(s *wiretest.Script) {
			c := login(s.Connect(ruletest.App), "app")
			for range 5 {
				s.Wait(time.Second)
				login(c.Send(`{"hello": 1}`).Reply(`{}`), "app")
			}
		}},
		{Name: "once, after a speculative login", Want: "info 1", Play: func(s *wiretest.Script) {
			login(speculate(s, `{"speculativeAuthenticate": {"done": false}}`).Send(`{"saslContinue": 1}`).Reply(`{"done": true}`), "app")
		}},
		{Name: "server log", Want: "warning 3", Status: analyze.Checked, Play: func(s *wiretest.Script) {
			c := s.Connect(wiretest.Client{Source: wire.FromLog})
			for range 4 {
				c.Send(`{"saslStart": 1, "user": "app", "$db": "admin"}`).Reply(`{}`)
			}
		}},

		{Name: "fallback from a speculative login", Play: func(s *wiretest.Script) { login(speculate(s, `{}`), "app") }},
		{Name: "empty third step", Play: func(s *wiretest.Script) {
			ruletest.BeginLogin(s.Connect(ruletest.App), "app").Reply(`{"done": false}`).Send(`{"saslContinue": 1}`).Reply(`{"done": true}`)
		}},
		{Name: "after error 391", Play: func(s *wiretest.Script) {
			login(login(s.Connect(ruletest.App), "app").Send(`{"find": "items"}`).Fail(391, "reauthenticate"), "app")
		}},
		{Name: "after logout", Play: func(s *wiretest.Script) {
			login(login(s.Connect(ruletest.App), "app").Send(`{"logout": 1}`).Reply(`{}`), "app")
		}},
		{Name: "after a failure", Play: func(s *wiretest.Script) {
			login(ruletest.BeginLogin(s.Connect(ruletest.App), "app").Fail(18, "failed"), "app")
		}},
		{Name: "as another user", Play: func(s *wiretest.Script) { login(login(s.Connect(ruletest.App), "app"), "admin") }},
		{Name: "on each new connection", Play: func(s *wiretest.Script) { login(s.Connect(ruletest.App), "app"); login(s.Connect(ruletest.App), "app") }},
		{Name: "after a gap that may hide a logout", Status: analyze.Partial, Play: func(s *wiretest.Script) {
			c := login(s.Connect(ruletest.App), "app")
			c.Gap(wire.Client)
			login(c, "app")
		}},
		{Name: "TLS without keys", Status: analyze.Unchecked, Play: func(s *wiretest.Script) { s.Connect(wiretest.Client{Encrypted: true}) }},
	})
}
