package feed_test

import (
	"fmt"
	"testing"

	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/feed"
)

// The history's methods keep its readers from changing an operation, but no type can guard the bytes of a message.
func TestRulesAndReplayLeaveMessagesAsTheyWere(t *testing.T) {
	files := []string{"../testdata/corpus/healthy-go.pcap.zst"}
	var events []wire.Event
	read, err := feed.Read(t.Context(), feed.Input{}, files, decode.Options{}, func(batch []wire.Event, _ func() decode.Summary) error {
		events = append(events, batch...)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	describe := func(x *wire.Exchange) string {
		bare := *x
		bare.Request.Body, bare.Reply.Body = nil, nil
		return fmt.Sprint(bare, *x.Conn, string(x.Request.Body), string(x.Reply.Body))
	}
	before := map[*wire.Exchange]string{}
	for _, event := range events {
		if event.Kind == wire.Ended {
			before[event.Exchange] = describe(event.Exchange)
		}
	}

	analysis, err := feed.NewAnalysis(files, feed.AnalysisOptions{})
	if err != nil {
		t.Fatal(err)
	}
	analysis.Feed(events)
	analysis.Close()
	if report := analysis.Report(files, read); report.Replay.Matched == 0 {
		t.Fatal("nothing was replayed")
	}
	for x, was := range before {
		if describe(x) != was {
			t.Fatalf("the exchange of frame %d has changed", x.Request.At.Frame)
		}
	}
}
