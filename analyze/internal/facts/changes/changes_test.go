package changes_test

import (
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestChangesAreInTheStory(t *testing.T) {
	const build = `{"createIndexes": "orders", "indexes": [` + ruletest.RefIndex + `]}`
	for _, c := range []struct{ request, reply, want string }{
		{build, `{"numIndexesBefore": 1, "numIndexesAfter": 2}`, `builds the index {"ref": 1, "at": -1} (unique) on shop.orders`},
		{`{"dropIndexes": "orders", "index": "ref_1"}`, `{}`, "drops the index ref_1 of shop.orders"},
		{`{"collMod": "orders", "index": {"name": "ref_1", "hidden": true}}`, `{}`, "hides the index ref_1 of shop.orders"},
		{`{"collMod": "orders", "validationLevel": "strict", "writeConcern": {"w": 1}}`, `{}`, "sets validationLevel on shop.orders"},
		{`{"drop": "orders"}`, `{"ns": "shop.orders"}`, "drops shop.orders"},
		{`{"renameCollection": "shop.orders", "to": "shop.old", "$db": "admin"}`, `{}`, "renames shop.orders"},
		{`{"updateUser": "svc", "pwd": "hunter2"}`, `{}`, "changes the password of svc@shop"},
		{`{"fsync": 1, "lock": true, "$db": "admin"}`, `{}`, "locks 10.0.0.1:27017 against writes"},
		{`{"setParameter": 1, "ldapQueryPassword": "hunter2", "$db": "admin"}`, `{}`, "sets ldapQueryPassword on 10.0.0.1:27017"},
		{`{"replSetStepDown": 60, "$db": "admin"}`, `{}`, "tells 10.0.0.1:27017 to step down"},

		{build, `{"numIndexesBefore": 2, "numIndexesAfter": 2}`, ""},
		{`{"drop": "orders"}`, `{}`, ""},
		{`{"dropUser": "svc"}`, `{"ok": 0, "code": 13}`, ""},
		{`{"fsync": 1, "$db": "admin"}`, `{}`, ""},
		{`{"profile": -1}`, `{}`, ""},
	} {
		report := ruletest.Analyzed(t, analyze.Config{}, func(s *wiretest.Script) { s.Connect(ruletest.App).Send("%s", c.request).Reply("%s", c.reply) })
		var got string
		for _, line := range report.Incidents {
			if line.Kind == "change" {
				_, got, _ = strings.Cut(line.Text, " from 10.0.0.5 (shop) ")
			}
		}
		if got != c.want {
			t.Errorf("%s answered by %s: got %q, want %q", c.request, c.reply, got, c.want)
		}
	}
}
