//go:build integration

package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
)

const upgradeCases = "../../testdata/cases/upgrade/"

// TestUpgrade shares three servers among its cases, each of which maps its database to one of its own.
func TestUpgrade(t *testing.T) {
	old, upgraded, twin := mongotest.Older(t).URI(), mongotest.Standalone(t), mongotest.Standalone(t).URI()
	replay := func(t *testing.T, status int, name, dump string, args ...string) *analyze.Replay {
		t.Helper()
		report, err := analyze.ReadReport(bytes.NewReader(stdoutOf(t, status, append([]string{
			"replay", upgradeCases + name + ".pcap.zst", "--dump", upgradeCases + dump, "--speed", "max", "--allow-writes", "--format", "json",
		}, args...)...)))
		must(t, err)
		return &report.Replay
	}

	t.Run("masked, directly", func(t *testing.T) {
		t.Parallel()
		r := replay(t, statusTripped, "masked-upgrade", "masked-upgrade.archive", "--target", old, "--against", upgraded.URI(), "--map-db", "m=direct")
		if d := r.Shapes[0].Differences[0]; r.Differed != 20 || d.Target.String() != "100" || d.Against.String() != "10" {
			t.Errorf("%+v, first %+v", r.Verdicts, d)
		}
	})
	t.Run("masked, by saved reports", func(t *testing.T) {
		t.Parallel()
		saved := func(uri, db string) string {
			path := filepath.Join(t.TempDir(), "report.json")
			stdoutOf(t, statusDone, "replay", upgradeCases+"masked-upgrade.pcap.zst", "--dump", upgradeCases+"masked-upgrade.archive",
				"--target", uri, "--map-db", "m="+db, "--speed", "max", "-o", path)
			return path
		}
		after := saved(upgraded.URI(), "saved")
		stdoutOf(t, statusTripped, "compare", saved(old, "saved"), after)
		stdoutOf(t, statusDone, "compare", saved(twin, "elsewhere"), after)
	})
	for _, dump := range []string{"early", "oplog"} {
		t.Run("midlife, "+dump, func(t *testing.T) {
			t.Parallel()
			r := replay(t, statusTripped, "midlife", "midlife-"+dump+".archive.gz", "--target", old, "--against", upgraded.URI(), "--map-db", "shop="+dump)
			if s := r.Shapes[0]; r.Differed != 64 || s.Differed != 64 || s.Namespace != "shop.users" || !strings.Contains(s.Shape, "deletedAt") {
				t.Errorf("%+v, first %+v, then %+v", r.Verdicts, s, r.Shapes[1])
			}
		})
	}
	t.Run("midlife, one release", func(t *testing.T) {
		t.Parallel()
		replay(t, statusDone, "midlife", "midlife-oplog.archive.gz", "--target", twin, "--against", upgraded.URI(), "--map-db", "shop=twins")
	})
	t.Run("one server by two names", func(t *testing.T) {
		t.Parallel()
		stdoutOf(t, statusFailed, "replay", upgradeCases+"masked-upgrade.pcap.zst", "--dump", upgradeCases+"masked-upgrade.archive", "--map-db", "m=twice",
			"--target", upgraded.URI(), "--against", strings.Replace(upgraded.URI(), "127.0.0.1", "localhost", 1))
		names, err := mongotest.Connect(t, upgraded.URI()).Database("twice").ListCollectionNames(t.Context(), bson.D{})
		if err != nil || len(names) > 0 {
			t.Errorf("loaded %v, %v", names, err)
		}
	})
}

func TestUpgradeCheckExample(t *testing.T) {
	old, upgraded := mongotest.Standalone(t).URI(), mongotest.Standalone(t).URI()
	check := func(status int, want, db, reports string) {
		t.Helper()
		// The script finds mongosleuth on the PATH that TestMain has set.
		cmd := exec.CommandContext(t.Context(), "../../examples/upgrade-check.sh", corpusDir+"/replay-midlife.pcap.zst", old, upgraded,
			"--dump", corpusDir+"/replay-midlife.archive.gz", "--map-db", "store="+db)
		// A busy machine must not decide this test.
		cmd.Env = append(os.Environ(), "LATENCY_FLOOR=100ms", "REPORTS="+reports)
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != status || !strings.Contains(string(out), want) {
			t.Fatalf("%v, want status %d and %q\n%s", err, status, want, out)
		}
	}
	check(statusDone, "No difference", "first", "")
	check(statusFailed, "already has first.", "first", "")

	// This server now refuses the queries that have no index.
	must(t, mongotest.Connect(t, upgraded).Database("admin").RunCommand(t.Context(), bson.D{{Key: "setParameter", Value: 1}, {Key: "notablescan", Value: true}}).Err())
	reports := filepath.Join(t.TempDir(), "new reports")
	check(statusTripped, "replies differed", "second", reports)
	saved, err := os.ReadFile(filepath.Join(reports, "report.json"))
	if err != nil || !bytes.Contains(saved, []byte(`"against": 291`)) {
		t.Errorf("%v, report:\n%s", err, saved)
	}
}
