//go:build integration

package restore

import (
	"bytes"
	"os/exec"
	"slices"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
)

// refuses reports whether mongorestore fails, or leaves out any document.
func (p peer) refuses(dump string) bool {
	out, err := exec.CommandContext(p.t.Context(), "mongorestore", "--uri", p.uri, "--drop", dump).CombinedOutput()
	return err != nil || !bytes.Contains(out, []byte(" 0 document(s) failed"))
}

func TestDefinitionsOnMongod(t *testing.T) {
	mongod := connect(t, mongotest.Standalone(t).URI())
	all, taken := t.TempDir(), t.TempDir()
	for _, d := range definitions(t) {
		if d.write(t, all); !d.refused {
			d.write(t, taken)
		} else if !mongod.refuses(d.write(t, t.TempDir())) {
			t.Errorf("%smongorestore takes it", d.line)
		}
	}
	mongod.restore(taken)
	for _, f := range run(t, taken, mongod.uri, Options{}).Findings {
		// A time series gets an index of its own, and mongorestore skips one without a name.
		if skipped := f.Kind == indexMissing && f.Index == ""; f.Severity != finding.Info && !skipped {
			t.Errorf("after a correct restore: %+v", f)
		}
	}

	findings := slices.DeleteFunc(run(t, all, mongod.uri, Options{}).Findings, func(f Finding) bool { return f.Fix == "" })
	if len(findings) < 25 {
		t.Errorf("only %d lines are suggested", len(findings))
	}
	mongod.mend(findings)
	for _, f := range run(t, all, mongod.uri, Options{}).Findings {
		if f.Fix != "" {
			t.Errorf("after the suggested lines: %+v", f)
		}
	}
}

func TestDumpsOnMongod(t *testing.T) {
	mongod := connect(t, mongotest.Standalone(t).URI())
	for name, c := range dumpedDocuments {
		if refused := mongod.refuses(dumpOfDocuments(t, name)); refused != (c.audit == "fails") {
			t.Errorf("%s: mongorestore refuses it: %v", name, refused)
		}
	}
	for _, name := range []string{"legacy-option", "simple-collation", "wildcard-dump", "wildcard-dump", "wildcard-dump", "wildcard-dump"} {
		mongod.restore("--drop", cases+name)
		if result := run(t, cases+name, mongod.uri, Options{Hash: true}); outcome(result) != "passes" {
			t.Errorf("%s: %v", name, result.Findings)
		}
	}
	mongod.do("shop", `{"dropDatabase": 1}`)
	for name, flag := range map[string]string{"legacy-key": "--convertLegacyIndexes", "validator": "--bypassDocumentValidation"} {
		mongod.restore("--drop", flag, cases+"unrestorable/"+name)
		expect(t, cases+"unrestorable/"+name, mongod.uri, "")
	}

	crowded := held{options: `"capped": true, "size": 4096, "max": 2`, documents: []string{`{"_id": 1}`, `{"_id": 2}`, `{"_id": 3}`}}.dump(t)
	mongod.do("shop", `{"dropDatabase": 1}`)
	mongod.restore(crowded)
	expect(t, crowded, mongod.uri, "")
	mongod.remove("shop", "c", `{"_id": 2}`)
	expect(t, crowded, mongod.uri, "error documents-missing")
}

func TestSuggestedLinesClearTheWay(t *testing.T) {
	mongod := connect(t, mongotest.Standalone(t, "--setParameter", "ttlMonitorEnabled=false").URI())
	want := held{indexes: ttlIndex + `, {"name": "words", "key": {"a": "text"}}, {"name": "x", "key": {"x": 1}}, {"name": "y", "key": {"y": 1}}`}.dump(t)
	mongod.restore(held{indexes: `{"name": "at_1", "key": {"at": 1}}, {"name": "t", "key": {"z": 1}}, {"name": "other", "key": {"b": "text"}},
		{"name": "x", "key": {"y": 1}}, {"name": "old", "key": {"old": 1}, "expireAfterSeconds": 5}`}.dump(t))
	mongod.mend(run(t, want, mongod.uri, Options{}).Findings)
	expect(t, want, mongod.uri, "warning index-extra, info index-changed, info index-changed")
}
