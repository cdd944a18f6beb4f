package indexoptiontype_test

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const longTTL = `{"name": "at_1", "key": {"at": 1}, "expireAfterSeconds": {"$numberLong": "60"}}`

func TestIndexOptionType(t *testing.T) {
	ruletest.Check(t, "index-option-type", []ruletest.Scenario{
		{Name: "listed twice", Play: func(s *wiretest.Script) { ruletest.List(ruletest.List(s.Connect(ruletest.App), longTTL), longTTL) }, Want: "info 1", Says: "of type long"},
		{Name: "an unrelated failure", Play: func(s *wiretest.Script) {
			ruletest.List(s.Connect(ruletest.App), longTTL).Send(ruletest.Order).Reply(ruletest.Collided)
		}, Want: "info 1"},
		{Name: "refused by a peer", Want: "error 1", Says: "a failure follows", Play: func(s *wiretest.Script) {
			ruletest.List(s.Connect(ruletest.App), longTTL).Send(`{"createIndexes": "orders", "indexes": [%s]}`, ruletest.TTLIndex).Fail(85, "exists with other options")
		}},
		{Name: "a sync that starts over", Play: ruletest.Syncs(4, longTTL), Want: "error 1"},

		{Name: "int32", Play: func(s *wiretest.Script) { ruletest.List(s.Connect(ruletest.App), ruletest.TTLIndex) }, Status: analyze.Checked},
		{Name: "only in the request", Play: func(s *wiretest.Script) { ruletest.Create(s.Connect(ruletest.App), longTTL) }, Status: analyze.Unchecked},
	})
}
