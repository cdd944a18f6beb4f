package analyze_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

// verdicts is a report without frame numbers, sizes and times, which the network does change.
func verdicts(r *analyze.Report) any {
	var findings []string
	for _, f := range r.Findings {
		findings = append(findings, fmt.Sprint(f.ID, f.Severity, f.Cause, f.Count))
	}
	outcomes := []int64{r.Replay.Matched, r.Replay.Differed, r.Replay.Unsupported, r.Replay.Unverifiable, r.Replay.Skipped}
	return []any{r.Commands, findings, outcomes, r.Warnings, r.Errors}
}

func TestNetworkChangesNoVerdict(t *testing.T) {
	for _, name := range []string{"replay-jobs", "morphium-dupkey", "morphium-scram", "fault-restore-noindex", "fault-stream-restart", "fault-churn-idle"} {
		t.Run(name, func(t *testing.T) {
			events, _ := readEvents(t, recording(name))
			want := verdicts(reportOn(t, recording(name)))
			for seed := range uint64(2) {
				path := packettest.File(t, "scrambled.pcap", packettest.Pcap(packettest.Scramble(events, seeded(seed))))
				if diff := cmp.Diff(want, verdicts(reportOn(t, path))); diff != "" {
					t.Fatalf("seed %d:\n%s", seed, diff)
				}
			}
		})
	}
}
