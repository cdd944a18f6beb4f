package analyze_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestClientErrorsAreThoseThatReachApplications(t *testing.T) {
	report := played(t, mongosleuth.AnalysisOptions{NoReplay: true}, func(s *wiretest.Script) {
		a, b := s.Connect(shop), s.Connect(wiretest.Client{Application: "kiosk"})
		for _, c := range []*wiretest.Conn{a, b, a} {
			c.Send(`{"insert": "orders", "documents": [{}]}`).Reply(`{"n": 0, "writeErrors": [{"index": 0, "code": 121}]}`)
			s.Wait(time.Second)
		}
		b.Send(`{"saslStart": 1, "$db": "admin"}`).Fail(18, "no")
		a.Send(`{"abortTransaction": 1, "$db": "admin"}`).Fail(251, "gone")
		a.Send(`{"endSessions": [], "$db": "admin"}`).Fail(13, "no")
		member := s.Connect(wiretest.Client{Internal: true})
		member.Send(`{"replSetHeartbeat": "rs0", "$db": "admin"}`).Fail(94, "not yet")
	})
	var rows []string
	for _, e := range report.ClientErrors {
		rows = append(rows, fmt.Sprint(e.Name, " ", e.Command, " ", e.Application, " ", e.Count, " ", e.Last.Sub(e.First).Round(time.Second)))
	}
	equal(t, "errors", rows, []string{
		"DocumentValidationFailure insert shop 2 2s", "DocumentValidationFailure insert kiosk 1 0s", "AuthenticationFailed saslStart kiosk 1 0s",
	})
}
