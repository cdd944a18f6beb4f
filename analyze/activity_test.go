package analyze_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/feed"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/selection"
)

func reportOnScript(t *testing.T, play func(*wiretest.Script)) *analyze.Report {
	t.Helper()
	analysis, err := feed.NewAnalysis(nil, mongosleuth.AnalysisOptions{})
	fails(t, err, "")
	s := wiretest.New(t)
	play(s)
	analysis.Feed(s.Finish())
	analysis.Close()
	return analysis.Report(nil, decode.Summary{})
}

func sumOf(steps []int64) (sum int64) {
	for _, n := range steps {
		sum += n
	}
	return sum
}

func TestASpeculativeLoginAndItsFallbackAreOneLogin(t *testing.T) {
	report := reportOnScript(t, func(s *wiretest.Script) {
		s.Connect(wiretest.Client{MidStream: true}).
			Send(`{"hello": 1, "speculativeAuthenticate": {"saslStart": 1}}`).Reply(`{"isWritablePrimary": true}`).
			Send(`{"saslStart": 1}`).Reply(`{"done": true}`)
	})
	equal(t, "logins of the client", report.Clients[0].Logins, 1)
	equal(t, "logins of the series", sumOf(report.Series.Logins), 1)
}

func TestAnErrorAfterItsClientLeftIsNotCounted(t *testing.T) {
	report := reportOnScript(t, func(s *wiretest.Script) {
		c := s.Connect(shop).Send(`{"find": "c"}`).Fail(50, "timed out").Send(`{"find": "c"}`)
		c.Fail(50, "timed out").Last.Late = true
	})
	equal(t, "errors of the client", report.Clients[0].Errors, 1)
	equal(t, "errors of the series", sumOf(report.Series.Errors), 1)
}

func TestExpectedDocumentsAreThoseOfOneDeployment(t *testing.T) {
	report := reportOnScript(t, func(s *wiretest.Script) {
		s.Connect(wiretest.Client{Server: "10.0.0.1:1"}).Send(`{"drop": "c"}`).Reply(`{}`).
			Send(`{"insert": "c", "documents": [{"_id": 1}]}`).Reply(`{"n": 1}`)
		s.Connect(wiretest.Client{Server: "10.0.0.2:1"}).Send(`{"drop": "c"}`).Reply(`{}`).
			Send(`{"insert": "c", "documents": [{"_id": 1}, {"_id": 2}]}`).Reply(`{"n": 2}`).
			Send(`{"listIndexes": "c"}`).Batch(0, `{"v": 2, "key": {"_id": 1}, "name": "_id_"}`)
	})
	if expected := report.Collections[0].Expected.Documents; expected == nil || expected.Value != 2 {
		t.Errorf("expected documents are %+v, want the 2 of the deployment whose indexes are shown", expected)
	}
}

func TestAConnectionFirstSelectedByItsLostRequestDoesNotStayOpen(t *testing.T) {
	analyzer, err := analyze.New(analyze.Options{Selection: &selection.Selection{Namespaces: []string{"shop.c"}}})
	fails(t, err, "")
	s := wiretest.New(t)
	s.Connect(shop).Send(`{"find": "c"}`).Close(wire.Server)
	s.Wait(time.Minute)
	s.Connect(shop).Send(`{"find": "c"}`).Batch(0, "")
	history.New(analyzer.Observe).Feed(s.Finish())
	open := analyzer.Report(analyze.Capture{}, nil).Series.OpenConnections
	equal(t, "connections open in between", open[len(open)/2], 0)
	equal(t, "connections open at the end", open[len(open)-1], 1)
}
