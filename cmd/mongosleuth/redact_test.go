package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
)

// checkShown fails if text holds one of the hidden words, or lacks one of the shown.
func checkShown(t *testing.T, what string, text []byte, hidden, shown []string) {
	t.Helper()
	for _, word := range hidden {
		if at := bytes.Index(text, []byte(word)); at >= 0 {
			t.Errorf("%s shows %s: %s", what, word, text[max(0, at-100):min(len(text), at+100)])
		}
	}
	for _, word := range shown {
		if !bytes.Contains(text, []byte(word)) {
			t.Errorf("%s lacks %s", what, word)
		}
	}
}

func TestDataInNamesAndDollarStringsIsRedacted(t *testing.T) {
	files := []string{"../../testdata/cases/safety/leak.pcap", "../../testdata/cases/safety/leak-more.pcap"}
	hidden := []string{"alice", "SECRET", "3f2b8c1e", "66bc7a1e"}
	for _, args := range []string{
		"analyze --format html", "analyze --format markdown --full", "analyze --redact --format json", "replay --format html",
		"decode --redact --bodies", "decode --redact --format jsonl", "decode --redact --messages --format csv --bodies",
	} {
		text := stdoutOf(t, statusDone, append(strings.Fields(args), files...)...)
		checkShown(t, args, text, hidden, []string{"sessions", "acl", "devices", "votes", "pw"})
	}
	checkShown(t, "the short report", stdoutOf(t, statusDone, append([]string{"analyze", "--redact"}, files...)...), hidden, nil)
	listed := stdoutOf(t, statusDone, "decode", files[1], "--format", "jsonl")
	checkShown(t, "decode", listed, []string{"SECRETldap"}, []string{`"ldapQueryPassword":"***"`, "3f2b8c1e"})
}

// mapCapture writes a capture whose map keys look like identifiers. They show in shapes, in a
// difference on replay, in a scan and in a lost index, the first of them before any other key is known.
func mapCapture(t *testing.T, tenants int) string {
	t.Helper()
	batch := func(docs string) string {
		return `{"cursor": {"firstBatch": [` + docs + `], "id": {"$numberLong": "0"}, "ns": "shop.c"}, "ok": 1}`
	}
	c := newConversation(t)
	c.connect(40001)
	c.exchange(`"dropDatabase": 1`, `{"ok": 1}`)
	c.exchange(`"create": "c"`, `{"ok": 1}`)
	c.exchange(`"createIndexes": "c", "indexes": [{"name": "acl.alice@corp_1_tenants.hooli.since_1", "key": {"acl.alice@corp": 1, "tenants.hooli.since": 1}}]`,
		`{"numIndexesBefore": 1, "numIndexesAfter": 2, "ok": 1}`)
	c.exchange(`"insert": "c", "documents": [{"_id": 1, "address": {"city": "x"}, "tenants": {"globex": {"seats": 1}}}]`, `{"n": 1, "ok": 1}`)
	c.exchange(`"find": "c", "filter": {"_id": 1}`, batch(`{"_id": 1, "address": {"city": "x"}, "tenants": {"globex": {"seats": 2}}}`))
	c.exchange(`"listIndexes": "c"`, batch(`{"v": 2, "name": "_id_", "key": {"_id": 1}}`))
	for i := range tenants {
		c.exchange(fmt.Sprintf(`"update": "c", "updates": [{"q": {"_id": 2}, "u": {"$inc": {"tenants.initech%d.seats": 1}}}]`, i),
			`{"n": 0, "nModified": 0, "ok": 1}`)
	}
	for range 20 {
		c.exchange(`"find": "c", "filter": {"tenants.umbrella.plan": 1, "address.city": 1, "notes.Doe, \"J\"": 1}`, batch(""))
	}
	return c.end()
}

func TestKeysOfAMapAreRedacted(t *testing.T) {
	path, dir := mapCapture(t, 50), t.TempDir()
	scans := []string{"--threshold", "collection-scan.documents=1"}
	analysis, replay := filepath.Join(dir, "analysis.json"), filepath.Join(dir, "replay.json")
	stdoutOf(t, statusDone, slices.Concat([]string{"analyze", path, "-o", analysis}, scans)...)
	stdoutOf(t, statusDone, "replay", path, "-o", replay)
	hidden := []string{"alice", "hooli", "globex", "initech", "umbrella", "Doe"}
	checkShown(t, "the plain report", contentOf(t, analysis), []string{"initech"}, []string{"alice", "hooli", "globex", "umbrella", "Doe"})

	for _, c := range []struct {
		args   []string
		status int
	}{
		{append([]string{"analyze", path}, scans...), statusDone},
		{append([]string{"analyze", path, "--full"}, scans...), statusDone},
		{append([]string{"analyze", "--follow", "--changes", "json", "-"}, scans...), statusDone},
		{[]string{"replay", path}, statusDone},
		{[]string{"compare", analysis, replay}, statusTripped},
		{[]string{"decode", path}, statusDone},
		{[]string{"decode", "-"}, statusDone},
	} {
		input, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		var text bytes.Buffer
		if status := run(t.Context(), append(c.args, "--redact", "--format", "json"), input, &text, io.Discard); status != c.status {
			t.Errorf("%v: status %d", c.args, status)
		}
		input.Close()
		checkShown(t, fmt.Sprint(c.args), text.Bytes(), hidden, []string{"tenants.", "seats", "address.city"})
	}
	checkShown(t, "restore-check", stdoutOf(t, statusTripped, "restore-check", path, path, "--format", "html"), hidden, []string{"acl."})
}

// textIndex is as a server lists it, with no field in its key.
const textIndex = `{"v": 2, "name": "bio.carol@corp_text", "key": {"_fts": "text", "_ftsx": 1}, "weights": {"bio.carol@corp": 1}}`

func TestIndexNamesAreRedactedWithoutTheirKeys(t *testing.T) {
	c := newConversation(t)
	c.connect(40001)
	c.exchange(`"dropDatabase": 1`, `{"ok": 1}`)
	// Only a plan names this index, which is dropped.
	c.exchange(`"createIndexes": "c", "indexes": [{"name": "acl.Alice Doe_1_created_at_-1", "key": {"acl.Alice Doe": 1, "created_at": -1}}]`,
		`{"numIndexesBefore": 1, "numIndexesAfter": 2, "ok": 1}`)
	c.exchange(`"count": "c", "query": {"acl.Alice Doe": 1}`, `{"n": 0, "ok": 1}`)
	c.exchange(`"dropIndexes": "c", "index": "*"`, `{"nIndexesWas": 2, "ok": 1}`)
	c.exchange(`"listIndexes": "notes"`, `{"cursor": {"firstBatch": [`+textIndex+`, {"v": 2, "name": "by-owner", "key": {"owner": 1}}],
		"id": {"$numberLong": "0"}, "ns": "shop.notes"}, "ok": 1}`)
	path, data := c.end(), []string{"Alice", "carol"}
	checkShown(t, "the plain report", stdoutOf(t, statusDone, "analyze", path, "--format", "json"), nil, data)
	checkShown(t, "the redacted report", stdoutOf(t, statusDone, "analyze", path, "--format", "json", "--redact"),
		data, []string{"IXSCAN acl.~", "_1_created_at_-1", "bio.~", "by-owner"})
}

func TestKeysOfAMapAreOneShape(t *testing.T) {
	const want = "update {_id: ?} {$inc: {tenants.*.seats: ?}}"
	many := mapCapture(t, 50)
	updates := slices.DeleteFunc(analyzed(t, many).Shapes, func(s analyze.Shape) bool { return s.Command != "update" })
	if len(updates) != 1 || updates[0].Shape != want || updates[0].Count != 50 || updates[0].Latency.Samples != 50 {
		t.Errorf("the updates have the shapes %+v", updates)
	}

	// A run with too few keys to tell has the same shapes in a comparison, which finds the 47 more updates.
	var comparison struct {
		Shapes []struct{ Shape, Change string }
	}
	if err := json.Unmarshal(stdoutOf(t, statusTripped, "compare", mapCapture(t, 3), many, "--format", "json"), &comparison); err != nil {
		t.Fatal(err)
	}
	for _, s := range comparison.Shapes {
		if s.Change == "appeared" || s.Change == "vanished" {
			t.Errorf("%s %s", s.Shape, s.Change)
		}
	}
}
