package rules_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const (
	ms     = time.Millisecond
	second = time.Second
	minute = time.Minute
)

type (
	script = wiretest.Script
	conn   = wiretest.Conn
	client = wiretest.Client
)

var app = client{Application: "shop"}

// scenario is a conversation, and what one rule must make of it.
type scenario struct {
	name string
	play func(*script)
	// want is each finding's severity, count and cause, as in "warning 12 idle-sweep". Empty means silence.
	want string
	// says is part of the first finding's summary or evidence.
	says string
	// status, if set, is the rule's.
	status analyze.Status
	config analyze.Config
}

func check(t *testing.T, rule string, scenarios []scenario) {
	t.Helper()
	for _, sc := range scenarios {
		t.Run(sc.name, func(t *testing.T) {
			report := analyzed(t, sc.config, sc.play)
			found := findingsOf(report, rule)
			if got := outline(found); got != sc.want {
				t.Fatalf("found %q, want %q\n%s", got, sc.want, words(found))
			}
			if !strings.Contains(words(found), sc.says) {
				t.Errorf("nothing says %q in:\n%s", sc.says, words(found))
			}
			for _, status := range report.Rules {
				if status.Rule == rule && sc.status != "" && status.Status != sc.status {
					t.Errorf("status is %s (%s), want %s", status.Status, status.Reason, sc.status)
				}
			}
		})
	}
}

func analyzed(t *testing.T, config analyze.Config, play func(*script)) *analyze.Report {
	t.Helper()
	a, err := analyze.New(analyze.Options{Config: config})
	if err != nil {
		t.Fatal(err)
	}
	s := wiretest.New(t)
	play(s)
	a.Feed(s.Finish())
	return a.Report(analyze.Capture{}, nil)
}

func findingsOf(report *analyze.Report, rule string) (found []finding.Finding) {
	for _, f := range report.Findings {
		if f.Rule == rule {
			found = append(found, f)
		}
	}
	return found
}

func outline(found []finding.Finding) string {
	var lines []string
	for _, f := range found {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(f.Severity, " ", f.Count, " ", f.Cause)))
	}
	return strings.Join(lines, "; ")
}

func words(found []finding.Finding) string {
	var b strings.Builder
	for _, f := range found {
		fmt.Fprintln(&b, f.Summary, f.Advice)
		for _, e := range f.Evidence {
			fmt.Fprintln(&b, e.Note, e.Values)
		}
	}
	return b.String()
}

// work is an application's request with its reply.
func work(c *conn) { c.Send(`{"find": "items", "filter": {"_id": 1}}`).Batch(0, `{"_id": 1}`) }

// member is a client of one member of a replica set.
func member(server, role string) client {
	return client{Application: "shop", Server: server, Hello: fmt.Sprintf(
		`{"setName": "rs0", "hosts": ["a:1", "b:1"], "isWritablePrimary": %t, "secondary": %t}`, role == "primary", role == "secondary")}
}

// startedAt is a client of a server whose process began at that time.
func startedAt(at time.Time) client {
	return client{Application: "shop", Hello: fmt.Sprintf(
		`{"isWritablePrimary": true, "topologyVersion": {"processId": {"$oid": "%08x0000000000000000"}}}`, at.Unix())}
}
