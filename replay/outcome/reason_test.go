package outcome

import (
	"os"
	"regexp"
	"slices"
	"testing"
)

func TestEachReasonHasATextOfItsOwn(t *testing.T) {
	source, err := os.ReadFile("reason.go")
	if err != nil {
		t.Fatal(err)
	}
	var all []Reason
	for _, declaration := range regexp.MustCompile(`Reason = "(.+)"`).FindAllSubmatch(source, -1) {
		reason := Reason(declaration[1])
		if slices.Contains(all, reason) {
			t.Errorf("two reasons have the text %q", reason)
		}
		all = append(all, reason)
	}
	if doubts := all[:slices.Index(all, Handshake)]; !slices.Equal(doubts, ranked) {
		t.Errorf("declared %q, but ranked %q", doubts, ranked)
	}
}

func TestTheNearestCauseRanksFirst(t *testing.T) {
	for want, reasons := range map[Reason][]Reason{
		None:         {None, None},
		OlderData:    {None, OlderData, None},
		Random:       {Race, Random},
		Race:         {Race, WrittenWhileOpen, SkippedWrite},
		SkippedWrite: {OlderData, SkippedWrite, Expiry},
	} {
		if got := First(reasons...); got != want {
			t.Errorf("%q: got %q, want %q", reasons, got, want)
		}
	}
}
