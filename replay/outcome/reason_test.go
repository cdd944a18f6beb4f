package outcome

import "testing"

func TestEachReasonHasATextOfItsOwn(t *testing.T) {
	seen := map[string]bool{None.String(): true}
	for r := None + 1; r <= NeedsReplicaSet; r++ {
		if seen[r.String()] {
			t.Errorf("reason %d has the text %q", r, r)
		}
		seen[r.String()] = true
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
