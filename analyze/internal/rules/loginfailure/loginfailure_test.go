package loginfailure_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func accept(c *wiretest.Conn) { ruletest.BeginLogin(c, "svc").Reply(`{"done": true}`) }

func refuse(c *wiretest.Conn) { ruletest.BeginLogin(c, "svc").Fail(18, "Authentication failed.") }

func repeat(times int, pause time.Duration, client wiretest.Client, login func(*wiretest.Conn)) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		for range times {
			c := s.Connect(client)
			login(c)
			c.Close(wire.Client)
			s.Wait(pause)
		}
	}
}

func TestLoginFailure(t *testing.T) {
	const pause = 2 * time.Second
	app, logged := ruletest.App, wiretest.Client{Source: wire.FromLog}
	firstStep := func(code int, text string) func(*wiretest.Conn) {
		return func(c *wiretest.Conn) { c.Send(`{%s, "$db": "admin"}`, ruletest.FirstStep("svc")).Fail(code, text) }
	}
	after := func(change string) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			accept(s.Connect(app))
			s.Connect(wiretest.Client{Application: "vault"}).Send(`{%s, "$db": "admin"}`, change).Reply(`{}`)
			repeat(4, pause, app, refuse)(s)
		}
	}
	ruletest.Check(t, "login-failure", []ruletest.Scenario{
		{Name: "wrong password", Play: repeat(4, pause, app, refuse), Want: "warning 4 credentials", Says: "4 logins as svc@admin from 10.0.0.5 (shop) were refused, since 12:00:00"},
		{Name: "an hourly job", Play: repeat(3, time.Hour, app, refuse), Want: "warning 3 credentials"},
		{Name: "a tight loop", Play: repeat(30, 0, app, refuse), Want: "warning 30 credentials"},
		{Name: "rotation", Play: after(`"updateUser": "svc", "pwd": "new"`), Want: "warning 4 changed", Says: "(vault) changes the password of svc@admin"},
		{Name: "dropped user", Play: after(`"dropUser": "svc"`), Want: "warning 4 changed", Says: "Create the user again"},
		{Name: "a change to another user", Play: after(`"dropUser": "old"`), Want: "warning 4 credentials", Says: "The same login worked"},
		{Name: "unknown user", Play: repeat(3, pause, app, firstStep(18, "Authentication failed.")), Want: "warning 3 unknown-user", Says: "authSource"},
		{Name: "mechanism", Play: repeat(3, pause, app, firstStep(334, "not enabled")), Want: "warning 3 mechanism"},
		{Name: "in a log", Play: repeat(3, pause, logged, firstStep(18, "AuthenticationFailed: storedKey mismatch")), Want: "warning 3 credentials"},
		{Name: "unknown user in a log", Play: repeat(3, pause, logged, firstStep(18, "UserNotFound: no")), Want: "warning 3 unknown-user"},
		{Name: "a fleet, once each", Want: "warning 5 credentials", Says: "and others", Play: func(s *wiretest.Script) {
			for i := range 5 {
				refuse(s.Connect(wiretest.Client{Application: "shop", Address: fmt.Sprint("10.0.1.", i)}))
			}
		}},
		{Name: "one of two processes", Want: "warning 12 credentials", Play: func(s *wiretest.Script) {
			for range 12 {
				repeat(1, pause, app, accept)(s)
				repeat(1, pause, app, refuse)(s)
			}
		}},

		{Name: "one typing error", Play: repeat(4, 0, app, refuse), Status: analyze.Checked},
		{Name: "a typing error each day", Play: func(s *wiretest.Script) {
			for range 5 {
				repeat(1, 5*time.Second, app, refuse)(s)
				repeat(1, 24*time.Hour, app, accept)(s)
			}
		}},
		{Name: "a fallback", Play: repeat(20, pause, app, func(c *wiretest.Conn) {
			firstStep(18, "Authentication failed.")(c)
			accept(c)
		})},
		{Name: "a speculative login that is not taken up", Play: func(s *wiretest.Script) {
			for range 20 {
				accept(s.Dial(app).Send(`{"hello": 1, "speculativeAuthenticate": {%s}}`, ruletest.FirstStep("svc")).Reply(`{}`))
			}
		}},
		{Name: "a shutdown", Play: repeat(5, pause, app, firstStep(91, "shutting down"))},
		{Name: "a member", Play: repeat(5, pause, wiretest.Client{Internal: true}, refuse)},
	})
}
