package command

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// FuzzRun checks that any command gets a well-formed reply, and meets no bug.
func FuzzRun(f *testing.F) {
	scripts, _ := filepath.Glob("testdata/script/*")
	for _, path := range scripts {
		script, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		for cases := range strings.SplitSeq(string(script), "\n\n") {
			commands, _, _ := strings.Cut(cases, "----")
			for line := range strings.Lines(commands) {
				if line[0] == '{' && !strings.Contains(line, "CURSOR") && !strings.Contains(line, "TIME") {
					f.Add([]byte(parseDoc(f, line)), strings.Contains(commands, "db=admin"))
				}
			}
		}
	}
	setup := newRig(f, 0)
	fill := setup.body(`{insert: "c", documents: [{_id: 1, a: 1}, {_id: 2, a: [1, {b: "x"}]}]}`)
	index := setup.body(`{createIndexes: "c", indexes: [{key: {a: 1}, name: "a"}]}`)
	f.Fuzz(func(t *testing.T, body []byte, admin bool) {
		if bsonx.Validate(body) != nil {
			return
		}
		r, db := newRig(t, 1<<20), "t"
		if admin {
			db = "admin"
		}
		r.succeed(fill)
		r.succeed(index)
		reply := r.Run(Request{Body: new(bsonx.Builder).AddAll(body).Add("$db", bsonx.String(db)).Doc()}).Reply
		if err := bsonx.Validate(reply); err != nil || codeOf(reply) == int64(mongo.InternalError) {
			t.Fatalf("%v: %s", err, reply)
		}
	})
}
