package match

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// A digest must show a difference just where a comparison of the two replies finds one that counts.
func TestDigestsAndComparisonsAgree(t *testing.T) {
	const (
		narrow, wide = `{"_id": 1, "n": 5}`, `{"_id": 1, "n": {"$numberLong": "5"}}`
		a, b, c      = `{"_id": 1, "n": 1}`, `{"_id": 2, "n": 1}`, `{"_id": 3, "n": 2}`
	)
	pipeline := func(stages string) string { return `{"aggregate": "c", "pipeline": [` + stages + `]}` }
	for name, c := range map[string]struct {
		request, view, first, second string
		differ                       bool
	}{
		"a stored width":            {request: `{"find": "c"}`, first: narrow, second: wide, differ: true},
		"through a $match":          {request: pipeline(`{"$match": {}}`), first: narrow, second: wide, differ: true},
		"renamed":                   {request: pipeline(`{"$project": {"n": "$m"}}`), first: narrow, second: wide, differ: true},
		"selected":                  {request: pipeline(`{"$group": {"_id": "$k", "n": {"$max": "$m"}}}`), first: narrow, second: wide, differ: true},
		"beside a computed one":     {request: pipeline(`{"$set": {"m": {"$add": ["$n", 1]}}}`), first: narrow, second: wide, differ: true},
		"summed":                    {request: pipeline(`{"$group": {"_id": "$k", "n": {"$sum": 1}}}`), first: narrow, second: wide},
		"counted, then renamed":     {request: pipeline(`{"$count": "m"}, {"$project": {"n": "$m"}}`), first: narrow, second: wide},
		"projected by a find":       {request: `{"find": "c", "projection": {"n": {"$year": "$at"}}}`, first: narrow, second: wide},
		"computed by a view":        {request: `{"find": "v"}`, view: `{"$set": {"n": {"$year": "$at"}}}`, first: narrow, second: wide},
		"computed, and not equal":   {request: pipeline(`{"$count": "n"}`), first: `{"n": 4}`, second: `{"n": {"$numberLong": "5"}}`, differ: true},
		"a computed key":            {request: pipeline(`{"$group": {"_id": {"y": {"$isoWeekYear": "$at"}}}}`), first: `{"_id": {"y": 1}}, {"_id": {"y": 2}}`, second: `{"_id": {"y": {"$numberLong": "2"}}}, {"_id": {"y": {"$numberLong": "1"}}}`},
		"a rounding error":          {request: pipeline(``), first: `{"n": 0.3}`, second: `{"n": 0.30000000000000004}`},
		"a cent":                    {request: pipeline(``), first: `{"n": 1234567.01}`, second: `{"n": 1234567.02}`, differ: true},
		"a set":                     {request: pipeline(`{"$group": {"_id": 1, "s": {"$addToSet": "$k"}}}`), first: `{"s": [1, 2]}`, second: `{"s": [2, 1]}`},
		"an array":                  {request: `{"find": "c"}`, first: `{"s": [1, 2]}`, second: `{"s": [2, 1]}`, differ: true},
		"values in other documents": {request: `{"find": "c"}`, first: a + "," + c, second: `{"_id": 1, "n": 2}, {"_id": 3, "n": 1}`, differ: true},
		"no order":                  {request: `{"find": "c"}`, first: a + "," + c, second: c + "," + a},
		"ties":                      {request: `{"find": "c", "sort": {"n": 1}}`, first: a + "," + b + "," + c, second: b + "," + a + "," + c},
		"out of order":              {request: `{"find": "c", "sort": {"n": 1}}`, first: a + "," + c, second: c + "," + a, differ: true},
		"below a limit":             {request: `{"find": "c", "limit": 5}`, first: a, second: a + "," + c, differ: true},
		"an open value":             {request: pipeline(`{"$group": {"_id": "$k", "n": {"$first": "$m"}}}`), first: a, second: narrow},
		"ignored":                   {request: `{"find": "c"}`, first: `{"_id": 1, "at": 1}`, second: `{"_id": 1, "at": 2}`},
	} {
		m, request := New([]string{"at"}, nil), wiretest.Doc(t, "%s", c.request)
		command, _ := bsonx.First(request)
		var views []bsonx.Doc
		if c.view != "" {
			views = append(views, array(t, c.view))
		}
		results := m.NewResults(command, request, views...)
		results.Add(array(t, c.second))
		if d := results.Take(array(t, c.first), true, func() bool { return false }); (d != nil && !d.Open) != c.differ {
			t.Errorf("%s: the comparison gives %q", name, describe(d))
		}
		sum := func(docs string) outcome.Digest {
			digest := m.NewDigest(1, command, request, views...)
			digest.Add(nil, []bsonx.Doc{array(t, docs)})
			sum, _ := digest.Sum()
			return sum
		}
		if first := sum(c.first); first.Contradicts(sum(c.second)) != c.differ {
			t.Errorf("%s: the digests are %x and %x", name, first, sum(c.second))
		}
	}
}
