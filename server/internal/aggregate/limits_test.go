package aggregate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/enginetest"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// numbered joins n copies of a format, each with its number.
func numbered(format string, n int) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, ", ")
}

func nested(before, inner, after string, levels int) string {
	return strings.Repeat(before, levels) + inner + strings.Repeat(after, levels)
}

// TestLimits mostly refers to one large string many times, so that it reaches each limit without using the memory.
func TestLimits(t *testing.T) {
	large := bsonx.String(strings.Repeat("a", 8<<20))
	c := newCollection(new(bsonx.Builder).Add("_id", bsonx.Int32(0)).Add("s", large).Doc())
	let := new(bsonx.Builder).Add("let", new(bsonx.Builder).Add("s", large).Document()).Doc()
	tooMuch := mongo.ExceededMemoryLimit
	for name, test := range map[string]struct {
		stages  string
		code    mongo.Code
		message string
	}{
		"range":     {`{$set: {r: {$range: [0, 2147483647]}}}`, tooMuch, "100 MiB"},
		"concat":    {`{$set: {r: {$concat: [` + numbered(`"%d", "$s"`, 13) + `]}}}`, tooMuch, "100 MiB"},
		"replace":   {`{$set: {r: {$replaceAll: {input: "$s", find: "a", replacement: "$s"}}}}`, tooMuch, "100 MiB"},
		"operands":  {`{$set: {r: ` + nested(`{$cmp: ["$s", `, "1", `]}`, 40) + `}}`, tooMuch, "256 MiB"},
		"variables": {`{$set: {r: ` + nested(`{$let: {vars: {v: "$s"}, in: `, "1", `}}`, 40) + `}}`, tooMuch, "256 MiB"},
		"constants": {`{$set: {` + numbered(`r%d: {$max: ["$$s", 1]}`, 40) + `}}`, tooMuch, "256 MiB"},
		"group":     {`{$group: {_id: null, ` + numbered(`r%d: {$push: "$s"}`, 70) + `}}`, tooMuch, "512 MiB"},
		"graph": {
			numbered(`{$graphLookup: {from: "c", startWith: 0, connectFromField: "_id", connectToField: "_id", as: "r%d"}}`, 13),
			tooMuch, "100 MiB",
		},
		"densify": {`{$densify: {field: "_id", range: {step: 1, bounds: [0, 2147483647]}}}`, 5897900, "500000"},
		"reduce": {
			`{$count: "n"}, {$set: {r: {$reduce: {input: {$range: [0, 100000]}, initialValue: 1, in: ["$$value"]}}}}`,
			mongo.Overflow, "200 levels",
		},
		"deepening":    {numbered(`{$project: {n: {$literal: %d}, r: `+nested("[", `"$r"`, "]", 100)+`}}`, 900), mongo.Overflow, "200 levels"},
		"stages":       {numbered(`{$skip: %d}`, 1001), 7749501, "1000"},
		"subpipelines": {nested(`{$unionWith: {coll: "c", pipeline: [`, "", `]}}`, 21), mongo.MaxSubPipelineDepthExceeded, "20"},
		"result":       {`{$set: {a: "$s", b: "$s"}}`, mongo.BSONObjectTooLarge, "largest document"},
	} {
		_, err := c.run("aggregate", enginetest.Parse(t, "{pipeline: ["+test.stages+"]}"), let)
		if errs.CodeOf(err) != test.code || !strings.Contains(err.Error(), test.message) {
			t.Errorf("%s: got %v, want error %d naming %s", name, err, test.code, test.message)
		}
	}
}
