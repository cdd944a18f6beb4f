package analyze_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// The ids and attributes of log entries change between versions, and the story must not.
func TestLogsOfEachVersionTellOneStory(t *testing.T) {
	for _, version := range []string{"5.0", "6.0", "7.0", "8.0"} {
		t.Run(version, func(t *testing.T) {
			r := reportOn(t, filepath.Join("..", "testdata", "logs", version))
			got := countsByRule(r)
			if got["reconnect-churn"] < 60 {
				t.Errorf("the probes churn only %d connections", got["reconnect-churn"])
			}
			delete(got, "reconnect-churn")
			for _, incident := range r.Incidents {
				if incident.Kind != "finding" && incident.Kind != "change" {
					got[incident.Kind]++
				}
			}
			for _, client := range r.Clients {
				got["failed logins"] += client.FailedLogins
			}
			got["servers"], got["warnings"] = int64(len(r.Servers)), int64(len(r.Warnings))
			want := map[string]int64{
				"node-stuck-recovering": 1, "redundant-scram": 4, "collection-scan": 16, "login-failure": 30,
				"election": 2, "step-down": 1, "shutdown": 1, "restart": 1, "failed logins": 31, "servers": 4, "warnings": 0,
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestTheRemedyForLogsCapturesEveryMember(t *testing.T) {
	const want = "capture -i any --port 27101,27102,27103,27105 -w"
	var remedy string
	for _, rule := range reportOn(t, filepath.Join("..", "testdata", "logs", "8.0")).Rules {
		if rule.Rule == "lost-reply" {
			remedy = rule.Remedy
		}
	}
	if !strings.Contains(remedy, want) {
		t.Errorf("the remedy is %q, without %q", remedy, want)
	}
}
