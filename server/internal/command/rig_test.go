package command

import (
	"fmt"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// rig is an engine that is called in process, on a clock that the test moves.
type rig struct {
	testing.TB
	*Engine
	now time.Time
}

func newRig(t testing.TB, maxMemory int64) *rig {
	r := &rig{TB: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	r.Engine = NewSet(Config{Clock: func() time.Time { return r.now }, MaxMemory: maxMemory}, 1).Leader()
	return r
}

func (r *rig) pass(d time.Duration) { r.now = r.now.Add(d) }

// body reads a command as scripts have them, and gives it the database "t" unless it has one.
func (r *rig) body(format string, args ...any) bsonx.Doc {
	r.Helper()
	doc := parseDoc(r, fmt.Sprintf(format, args...))
	if present(bsonx.Get(doc, "$db")) {
		return doc
	}
	return new(bsonx.Builder).AddAll(doc).Add("$db", bsonx.String("t")).Doc()
}

func (r *rig) run(format string, args ...any) Result {
	r.Helper()
	return r.Run(Request{Body: r.body(format, args...)})
}

// must runs a command that has to succeed in full.
func (r *rig) must(format string, args ...any) bsonx.Doc {
	r.Helper()
	return r.succeed(r.body(format, args...))
}

func (r *rig) succeed(body bsonx.Doc) bsonx.Doc {
	reply := r.Run(Request{Body: body}).Reply
	if codeOf(reply) != 0 {
		r.Helper()
		r.Fatalf("%.500s", reply)
	}
	return reply
}

// expect holds one field of a reply against its form in scripts.
func (r *rig) expect(reply bsonx.Doc, path, want string) {
	r.Helper()
	if got := bsonx.Path(reply, path); !present(got) || format(got) != want {
		r.Errorf("%s is not %s in %.500s", path, want, format(bsonx.Document(reply)))
	}
}

// ids lists the _ids in collection c, in natural order.
func (r *rig) ids() string {
	r.Helper()
	var ids bsonx.Builder
	for _, doc := range bsonx.Fields(bsonx.Path(r.must(`{find: "c"}`), "cursor.firstBatch").Data) {
		ids.Push(bsonx.Get(doc.Data, "_id"))
	}
	return format(ids.Array())
}

func (r *rig) expectIDs(want string) {
	r.Helper()
	if got := r.ids(); got != want {
		r.Errorf("at %s the collection holds %s, want %s", r.now.Format(time.TimeOnly), got, want)
	}
}

// codeOf is the code of a reply's error or first write error, or 0.
func codeOf(reply bsonx.Doc) int64 {
	return max(bsonx.Clamp(bsonx.Get(reply, "code")), bsonx.Clamp(bsonx.Path(reply, "writeErrors.0.code")))
}

// lsid is the field that puts a command in session n.
func lsid(n int) string {
	return fmt.Sprintf(`lsid: {id: {$uuid: "00000000-0000-4000-8000-%012d"}}`, n)
}

// inTxn are the fields that put a command in the first transaction of session n.
func inTxn(n int) string { return lsid(n) + `, txnNumber: {$numberLong: "1"}, autocommit: false` }

func cursorID(reply bsonx.Doc) string {
	return fmt.Sprintf(`{$numberLong: "%d"}`, bsonx.Clamp(bsonx.Path(reply, "cursor.id")))
}

// insertBody is an insert into c of n documents.
func insertBody(n int, doc func(i int) bsonx.Doc) bsonx.Doc {
	var docs bsonx.Builder
	for i := range n {
		docs.Push(bsonx.Document(doc(i)))
	}
	return begin("insert", bsonx.String("c")).Add("documents", docs.Array()).Add("$db", bsonx.String("t")).Doc()
}
