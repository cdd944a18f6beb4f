package match

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}

// describe is "" for no difference, and otherwise its path, with a question mark if the request allows it.
func describe(d *Difference) string {
	switch {
	case d == nil:
		return ""
	case d.Open:
		return d.Path + "?"
	}
	return d.Path
}

func array(t *testing.T, docs string) bsonx.Doc {
	t.Helper()
	return bsonx.Get(wiretest.Doc(t, `{"a": [%s]}`, docs), "a").Data
}

func TestResults(t *testing.T) {
	const (
		find      = `{"find": "c"}`
		byN       = `{"find": "c", "sort": {"n": 1}}`
		aggregate = `{"aggregate": "c", "pipeline": [%s]}`
		a, b, c   = `{"_id": 1, "n": 1}`, `{"_id": 2, "n": 1}`, `{"_id": 3, "n": 2}`
	)
	pipeline := func(stages string) string { return fmt.Sprintf(aggregate, stages) }
	for name, c := range map[string]struct{ request, recorded, replayed, want, ignore string }{
		"no sort, no order":        {find, a + "," + c, c + "," + a, "", ""},
		"sorted":                   {byN, a + "," + c, c + "," + a, "0._id", ""},
		"ties":                     {byN, a + "," + b + "," + c, b + "," + a + "," + c, "", ""},
		"sorted by a hidden score": {`{"find": "c", "sort": {"n": {"$meta": "textScore"}}}`, a + "," + c, c + "," + a, "0._id?", ""},
		"sorted by a shown score":  {`{"find": "c", "sort": {"n": {"$meta": "textScore"}}, "projection": {"n": {"$meta": "textScore"}}}`, c + "," + a, a + "," + c, "0._id", ""},
		"missing":                  {find, a + "," + b, a, "1", ""},
		"extra":                    {find, a, a + "," + b, "1", ""},
		"repeated":                 {pipeline(``), `{"n": 1}, {"n": 1}, {"n": 2}`, `{"n": 1}, {"n": 2}, {"n": 2}`, "1.n", ""},
		"limit without sort":       {`{"find": "c", "limit": 1}`, a, c, "0?", ""},
		"limit within a tie":       {`{"find": "c", "limit": 1, "sort": {"n": 1}}`, a, b, "0?", ""},
		"limit with sort":          {`{"find": "c", "limit": 1, "sort": {"n": 1}}`, a, c, "0", ""},
		"limit, changed content":   {`{"find": "c", "limit": 1}`, a, `{"_id": 1, "n": 5}`, "0.n", ""},
		"field order":              {find, a, `{"n": 1, "_id": 1}`, "", ""},
		"number type":              {find, a, `{"_id": 1, "n": 1.0}`, "0.n", ""},
		"null is not missing":      {find, `{"_id": 1, "n": null}`, `{"_id": 1}`, "0.n", ""},
		"array order":              {find, `{"_id": 1, "a": [{"x": 1}, {"x": 2}]}`, `{"_id": 1, "a": [{"x": 2}, {"x": 1}]}`, "0.a.0.x", ""},
		"stored double":            {find, `{"_id": 1, "x": 0.3}`, `{"_id": 1, "x": 0.30000000000000004}`, "0.x", ""},
		"summed double":            {pipeline(``), `{"_id": 1, "x": 0.3}`, `{"_id": 1, "x": 0.30000000000000004}`, "", ""},
		"another sum":              {pipeline(``), `{"_id": 1, "x": 0.3}`, `{"_id": 1, "x": 0.3000001}`, "0.x", ""},
		"set":                      {pipeline(`{"$group": {"_id": 1, "s": {"$addToSet": "$n"}}}`), `{"s": [1, 2]}`, `{"s": [2, 1]}`, "", ""},
		"sorted push": {
			pipeline(`{"$sort": {"_id": 1}}, {"$group": {"_id": 1, "s": {"$push": "$n"}}}`), `{"s": [1, 2]}`, `{"s": [2, 1]}`, "0.s.0", "",
		},
		"first of no order": {pipeline(`{"$group": {"_id": 1, "f": {"$first": "$n"}}}`), `{"f": 1}`, `{"f": 2}`, "0.f?", ""},
		"event envelope": {
			pipeline(`{"$changeStream": {}}`), `{"_id": "a", "wallTime": 1, "operationType": "drop"}`, `{"_id": "b", "wallTime": 2, "operationType": "drop"}`, "", "",
		},
		"index version":     {`{"listIndexes": "c"}`, `{"v": 1, "name": "t", "expireAfterSeconds": 5.0}`, `{"v": 2, "name": "t", "expireAfterSeconds": 5}`, "", ""},
		"index option":      {`{"listIndexes": "c"}`, `{"name": "t", "unique": true}`, `{"name": "t"}`, "0.unique", ""},
		"names only":        {`{"listCollections": 1, "nameOnly": true}`, `{"name": "c", "options": {}}`, `{"name": "c"}`, "", ""},
		"collection option": {`{"listCollections": 1}`, `{"name": "c", "options": {"capped": true}}`, `{"name": "c", "options": {}}`, "0.options.capped", ""},
		"ignored":           {find, `{"_id": 1, "a": [{"x": 1}]}`, `{"_id": 1, "a": [{"x": 2}]}`, "", "a.x"},
		"ignored as shown":  {find, `{"_id": 1, "a": [{"x": 1}]}`, `{"_id": 1, "a": [{"x": 2}]}`, "", "cursor.firstBatch.0.a.0.x"},
		"ignored elsewhere": {find, `{"_id": 1, "a": [{"x": 1}]}`, `{"_id": 1, "a": [{"x": 2}]}`, "0.a.0.x", "x"},
	} {
		request := wiretest.Doc(t, "%s", c.request)
		command, _ := bsonx.First(request)
		results := New(strings.Fields(c.ignore), nil).NewResults(command, request)
		results.Add(array(t, c.replayed))
		if got := describe(results.Take(array(t, c.recorded), true, func() bool { return false })); got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

func TestReplies(t *testing.T) {
	for name, c := range map[string]struct{ command, recorded, replayed, want string }{
		"envelope":          {"insert", `"n": 1, "electionId": 1, "opTime": 2`, `"n": {"$numberLong": "1"}`, ""},
		"count":             {"update", `"n": 1, "nModified": 1`, `"n": 1, "nModified": 0`, "nModified"},
		"upserted id":       {"update", `"upserted": [{"index": 0, "_id": 1}]`, `"upserted": [{"index": 0, "_id": 2}]`, "upserted.0._id"},
		"write error text":  {"insert", `"writeErrors": [{"index": 0, "code": 11000, "errmsg": "a"}]`, `"writeErrors": [{"index": 0, "code": 11000}]`, ""},
		"write error code":  {"insert", `"writeErrors": [{"index": 0, "code": 11000}]`, `"writeErrors": [{"index": 0, "code": 121}]`, "writeErrors.0.code"},
		"distinct order":    {"distinct", `"values": [1, "a"]`, `"values": ["a", 1]`, ""},
		"distinct value":    {"distinct", `"values": [1, "a"]`, `"values": ["a", 2]`, "values.0"},
		"modified document": {"findAndModify", `"value": {"_id": 1, "n": 1}`, `"value": {"_id": 1, "n": 2}`, "value.n"},
		"modified nothing":  {"findAndModify", `"value": {"_id": 1}`, `"value": null`, "value"},
		"own databases":     {"listDatabases", `"databases": [{"name": "shop"}]`, `"databases": [{"name": "config"}, {"name": "trial"}]`, ""},
	} {
		d := New(nil, map[string]string{"shop": "trial"}).Reply(c.command, bsonx.Empty, wiretest.Doc(t, "{%s}", c.recorded), wiretest.Doc(t, "{%s}", c.replayed))
		if got := describe(d); got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

func TestErrorsMatchByCode(t *testing.T) {
	reply := func(code int) bsonx.Doc {
		if code == 0 {
			return wiretest.Doc(t, `{"ok": 1}`)
		}
		return wiretest.Doc(t, `{"ok": 0, "code": %d}`, code)
	}
	for _, c := range []struct {
		command            string
		recorded, replayed int
		same               bool
	}{
		{"find", 2, 2, true}, {"find", 2, 9, false}, {"find", 0, 2, false}, {"find", 40324, 2, true}, {"find", 40324, 0, false},
		{"insert", 11000, 2, false}, {"drop", 26, 0, true}, {"drop", 13, 0, false}, {"listIndexes", 26, 0, false},
	} {
		if d := Failed(c.command, reply(c.recorded), reply(c.replayed)); (d == nil) != c.same {
			t.Errorf("%+v: %q", c, describe(d))
		}
	}
}

// However either side orders and cuts unsorted results, they differ just when their documents do.
func TestBatchingAndOrderDoNotCount(t *testing.T) {
	request := wiretest.Doc(t, `{"aggregate": "c", "pipeline": []}`)
	rapid.Check(t, func(t *rapid.T) {
		numbers := rapid.SliceOfN(rapid.Int32Range(0, 9), 1, 30)
		recorded := numbers.Draw(t, "recorded")
		replayed := rapid.OneOf(rapid.Permutation(recorded), numbers).Draw(t, "replayed")
		same := slices.Equal(slices.Sorted(slices.Values(recorded)), slices.Sorted(slices.Values(replayed)))
		cut := func(rest *[]int32) bsonx.Doc {
			var batch bsonx.Builder
			n := rapid.IntRange(1, len(*rest)).Draw(t, "batch")
			for _, number := range (*rest)[:n] {
				batch.Push(new(bsonx.Builder).Add("n", bsonx.Int32(number)).Document())
			}
			*rest = (*rest)[n:]
			return batch.Array().Data
		}
		results, differed := New(nil, nil).NewResults("aggregate", request), false
		more := func() bool {
			if len(replayed) == 0 {
				return false
			}
			results.Add(cut(&replayed))
			return true
		}
		for len(recorded) > 0 {
			batch := cut(&recorded)
			differed = results.Take(batch, len(recorded) == 0, more) != nil || differed
		}
		if differed == same {
			t.Errorf("differed is %t", differed)
		}
	})
}
