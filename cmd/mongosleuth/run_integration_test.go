//go:build integration

package main

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/testcert"
)

func TestRunGatesARealSuite(t *testing.T) {
	t.Run("bundled", func(t *testing.T) { gateShop(t) })
	t.Run("upstream", func(t *testing.T) {
		cert := testcert.New(t)
		server := mongotest.ReplicaSet(t, "--tlsMode", "allowTLS",
			"--tlsCertificateKeyFile", cert.KeyFile, "--tlsCAFile", cert.CAFile, "--tlsAllowConnectionsWithoutCertificates")
		createUser := bson.D{{Key: "createUser", Value: "app"}, {Key: "pwd", Value: "s3cret@word"}, {Key: "roles", Value: bson.A{"root"}}}
		must(t, mongotest.Connect(t, server.URI()).Database("admin").RunCommand(t.Context(), createUser).Err())
		t.Setenv("CLUSTER", "mongodb://app:s3cret%40word@"+server.Addr+"/?replicaSet="+mongotest.SetName+"&tls=true&tlsCAFile="+cert.CAFile)
		gateShop(t, "--upstream", "env:CLUSTER")
	})
}

func gateShop(t *testing.T, flags ...string) {
	baseline := filepath.Join(t.TempDir(), "baseline.json")
	expect := func(status int, pattern string, more ...string) {
		t.Helper()
		args := slices.Concat([]string{"run", "--database", "shop", "--baseline", baseline}, flags, more, []string{"python3", "testdata/suite/shop.py"})
		cmd := exec.CommandContext(t.Context(), "mongosleuth", args...)
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != status || !regexp.MustCompile(pattern).Match(out) || strings.Contains(string(out), "s3cret") {
			t.Fatalf("%v: %v, want status %d and %q in:\n%s", args, err, status, pattern, out)
		}
	}
	expect(statusDone, "Ran 4 tests", "--update")
	for range 10 {
		expect(statusDone, "No regression")
	}
	t.Setenv("N_PLUS_ONE", "1")
	expect(statusTripped, `(?s)N\+1.*shop\.users|shop\.users.*N\+1`)
}
