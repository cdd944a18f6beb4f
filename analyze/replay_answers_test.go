package analyze_test

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
)

func TestAReplayThatProvesLittleIsNoPass(t *testing.T) {
	for _, c := range []struct {
		verdicts analyze.Verdicts
		lookups  analyze.Lookups
		want     string
	}{
		{analyze.Verdicts{Matched: 5, Unverifiable: 5, Skipped: 90}, analyze.Lookups{Found: 5, Lost: 5}, ""},
		{analyze.Verdicts{Matched: 4, Unverifiable: 6}, analyze.Lookups{Found: 10}, "6 of 10 replies could not be judged"},
		{analyze.Verdicts{Unverifiable: 6}, analyze.Lookups{}, "nothing to judge"},
		{analyze.Verdicts{Matched: 10}, analyze.Lookups{Found: 4, Lost: 6}, "6 of 10 lookups found no data"},
		{analyze.Verdicts{Matched: 10}, analyze.Lookups{Empty: 10}, "10 of 10 lookups found no data"},
		{analyze.Verdicts{Matched: 10}, analyze.Lookups{Found: 1, Empty: 9}, ""}, // a queue that is polled
		{analyze.Verdicts{Matched: 10}, analyze.Lookups{Empty: 1}, ""},           // inserts
	} {
		r := analyze.Replay{Verdicts: c.verdicts, Lookups: c.lookups, UnverifiableReasons: []analyze.Reason{{Reason: "a race"}}}
		fails(t, r.Conclusive(), c.want)
	}
}
