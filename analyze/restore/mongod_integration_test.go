//go:build integration

package restore

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
)

// peer is a real server under test.
type peer struct {
	t      *testing.T
	uri    string
	client *mongo.Client
}

func connect(t *testing.T, uri string) peer { return peer{t, uri, mongotest.Connect(t, uri)} }

// do runs commands in Extended JSON, and returns the last reply.
func (p peer) do(db string, commands ...string) (reply bson.Raw) {
	p.t.Helper()
	for _, command := range commands {
		var err error
		if reply, err = p.client.Database(db).RunCommand(p.t.Context(), bson.Raw(raw(p.t, command))).Raw(); err != nil {
			p.t.Fatalf("%.200s: %v", command, err)
		}
	}
	return reply
}

// insert adds documents numbered from 0, each with its %d.
func (p peer) insert(db, name string, n int, format string) {
	p.t.Helper()
	documents := make([]string, n)
	for i := range documents {
		documents[i] = strings.ReplaceAll(format, "%d", fmt.Sprint(i))
	}
	p.do(db, fmt.Sprintf(`{"insert": %q, "documents": [%s]}`, name, strings.Join(documents, ",")))
}

func (p peer) remove(db, name, filter string) {
	p.t.Helper()
	if n, _ := bsonx.Int(bsonx.Get(p.do(db, fmt.Sprintf(`{"delete": %q, "deletes": [{"q": %s, "limit": 0}]}`, name, filter)), "n")); n == 0 {
		p.t.Fatalf("%s matches nothing in %s", filter, name)
	}
}

func (p peer) dump(args ...string) string {
	p.t.Helper()
	dir := p.t.TempDir()
	mongotest.Run(p.t, "mongodump", append([]string{"--uri", p.uri, "--out", dir}, args...)...)
	return dir
}

func (p peer) restore(args ...string) {
	p.t.Helper()
	mongotest.Run(p.t, "mongorestore", append([]string{"--uri", p.uri}, args...)...)
}

// mend runs the suggested lines in mongosh.
func (p peer) mend(findings []Finding) {
	p.t.Helper()
	var lines []string
	for _, f := range findings {
		lines = append(lines, f.Fix)
	}
	script := filepath.Join(p.t.TempDir(), "fix.js")
	must(p.t, os.WriteFile(script, []byte(strings.Join(lines, ";\n")), 0o600))
	mongotest.Shell(p.t, p.uri, "--file", script)
}

// expect checks at each depth. want is the findings, and "unfinished" if there is a gap.
func expect(t *testing.T, expected, actual, want string, namespaces ...string) (last *Result) {
	t.Helper()
	for _, options := range []Options{{Hash: true}, {Scan: true, Redacted: true}, {}} {
		options.Namespaces = namespaces
		last = run(t, expected, actual, options)
		got := kinds(last)
		if last.Unfinished != "" {
			got += "unfinished"
		}
		if got != want {
			t.Errorf("%+v: found %q, want %q: %v %s", options, got, want, last.Findings, last.Unfinished)
		}
	}
	return last
}

func date(age time.Duration) string {
	return fmt.Sprintf(`{"$date": %q}`, time.Now().Add(-age).Format(time.RFC3339))
}

func createIndex(name, spec string) string {
	return fmt.Sprintf(`{"createIndexes": %q, "indexes": [{%s}]}`, name, spec)
}
