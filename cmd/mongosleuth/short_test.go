package main

import (
	"bytes"
	"path/filepath"
	"regexp"
	"testing"
)

func TestReportsAreShort(t *testing.T) {
	lines := map[string]int{"../../examples/incident.pcap.zst": 120, "../../examples/churn-fixed.pcap.zst": 25}
	healthy, _ := filepath.Glob("../../testdata/corpus/*healthy-*.*z*")
	if len(healthy) == 0 {
		t.Fatal("no healthy recordings")
	}
	for _, path := range healthy {
		lines[path] = 25
	}
	for path, most := range lines {
		if report := stdoutOf(t, statusDone, "analyze", path); bytes.Count(report, []byte("\n")) > most {
			t.Errorf("more than %d lines:\n%s", most, report)
		}
	}
}

func TestDecodeFollowsADocumentThroughWritesByFilter(t *testing.T) {
	c := newConversation(t)
	c.connect(40001)
	c.exchange(`"insert": "c", "documents": [{"_id": "ann", "k": 1}, {"_id": "bob", "k": 2}]`, `{"n": 2, "ok": 1}`)
	c.exchange(`"update": "c", "updates": [{"q": {"k": 2}, "u": {"$set": {"n": 1}}, "multi": true}]`, `{"n": 1, "nModified": 1, "ok": 1}`)
	c.exchange(`"delete": "c", "deletes": [{"q": {}, "limit": 0}]`, `{"n": 2, "ok": 1}`)
	path := c.end()
	for flag, want := range map[string]string{
		"--no-replay=false": `^TIME.* MATCH\n.* insert .* holds\n.* delete .* hit\n$`,
		"--no-replay":       `^TIME.* MATCH\n.* insert .* holds\n$`,
	} {
		if got := stdoutOf(t, statusDone, "decode", path, "--id", "ann", flag); !regexp.MustCompile(want).Match(got) {
			t.Errorf("%s:\n%s", flag, got)
		}
	}
}
