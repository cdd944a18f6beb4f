package equality_test

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/equality"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestDecidesCommand(t *testing.T) {
	for want, commands := range map[bool][]string{
		true: {
			`"insert": "c", "documents": [{"a": {"$gt": 1}}], "ordered": true, "comment": "x"`,
			`"find": "c", "filter": {"a": 1, "$or": [{"b": {"$in": [1]}}, {"c": {"$elemMatch": {"d": {"$exists": true}}}}]}, "projection": {"a": 1}, "limit": 1`,
			`"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$set": {"a": 1}, "$push": {"b": {"$each": [1], "$slice": 3}}}, "upsert": true}]`,
			`"aggregate": "c", "pipeline": [{"$match": {"a": 1}}, {"$group": {"_id": 1, "n": {"$sum": 1}}}], "cursor": {}`,
			`"bulkWrite": 1, "ops": [{"update": 0, "filter": {"a": 1}, "updateMods": {"$unset": {"b": 1}}, "multi": true}], "nsInfo": [{"ns": "db.c"}]`,
			`"createIndexes": "c", "indexes": [{"key": {"a": 1}, "name": "a_1", "unique": true}]`,
		},
		false: {
			`"find": "c", "filter": {"$and": [{"a": {"$not": {"$gt": 1}}}]}`,
			`"find": "c", "filter": {"a": {"$in": [{"$regularExpression": {"pattern": "x", "options": ""}}]}}`,
			`"find": "c", "filter": {"$expr": {"$eq": ["$a", "$b"]}}`,
			`"find": "c", "sort": {"a": 1}`,
			`"find": "c", "collation": {"locale": "en"}`,
			`"find": "c", "projection": {"a": {"$toUpper": "$b"}}`,
			`"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$inc": {"a": 1}}}]`,
			`"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$push": {"a": {"$each": [1], "$sort": 1}}}}]`,
			`"findAndModify": "c", "query": {"_id": 1}, "update": [{"$set": {"a": 1}}]`,
			`"delete": "c", "deletes": [{"q": {"a": 1}, "limit": 1}]`,
			`"delete": "c", "deletes": [{"q": {"a": {"$lt": 1}}, "limit": 0}]`,
			`"aggregate": "c", "pipeline": [{"$group": {"_id": 1, "n": {"$sum": "$a"}}}]`,
			`"createIndexes": "c", "indexes": [{"key": {"a": "text"}}]`,
			`"createIndexes": "c", "indexes": [{"key": {"a": 1}, "expireAfterSeconds": 1}]`,
			`"create": "c", "validator": {"a": 1}`,
			`"unheardOf": 1`,
		},
	} {
		for _, command := range commands {
			if equality.DecidesCommand(wiretest.Doc(t, `{%s, "$db": "db"}`, command)) != want {
				t.Errorf("%s: want %v", command, want)
			}
		}
	}
}
