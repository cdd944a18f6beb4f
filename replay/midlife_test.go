package replay

import (
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/dumptest"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/replay/settings"
)

var lives = flag.Int("lives", 4, "how many random applications to replay")

func withDump(t testing.TB, path string) Options {
	return startingFrom(t, Options{Settings: settings.Settings{AllowWrites: true}}, path)
}

func startingFrom(t testing.TB, options Options, path string) Options {
	options.Dump, options.Start = path, dumptest.Open(t, path)
	return options
}

// noDifference fails with the first difference.
func noDifference(t *testing.T, outcomes []outcome.Outcome) {
	t.Helper()
	for _, o := range inRequestOrder(outcomes) {
		if o.Verdict == outcome.Differed {
			t.Fatalf("frame %d, %s: at %s\nrecorded %s\nreplayed %s", o.Op.Request().At.Frame, bson.Raw(o.Op.Request().Body), o.Difference.Path, bson.Raw(o.Op.Reply().Body), bson.Raw(o.Reply))
		}
	}
}

// The server that replays is the one that was recorded, so any difference is a false alarm.
func TestRandomLivesNeverDiffer(t *testing.T) {
	for seed := range uint64(*lives) {
		l := newLife(t, seed)
		l.live(100)
		early := l.dump(false)
		l.live(30)
		l.capture()
		l.live(30)
		late, aligned := l.dump(false), l.dump(true)
		l.live(400)
		events, saved := l.Finish(), filepath.Join(t.TempDir(), "start")
		for _, c := range []struct {
			name    string
			dump    string
			options Options
			remote  bool
		}{
			{name: "no dump", options: Options{Settings: settings.Settings{SaveStart: saved}}},
			{name: "little memory", options: Options{Settings: settings.Settings{MaxMemory: 40_000}}},
			{name: "saved start", dump: saved}, {name: "saved start", dump: saved, remote: true},
			{name: "early", dump: early}, {name: "early", dump: early, remote: true},
			{name: "late", dump: late}, {name: "late", dump: late, remote: true},
			{name: "oplog", dump: aligned}, {name: "oplog", dump: aligned, remote: true},
		} {
			t.Run(fmt.Sprintf("%s/remote=%t/%d", c.name, c.remote, seed), func(t *testing.T) {
				if c.dump != "" {
					c.options = withDump(t, c.dump)
				}
				if c.remote {
					noDifference(t, onRemote(t, newServer(t).URI, c.options, events))
					return
				}
				outcomes, _ := onBundled(t, c.options, events, 100)
				noDifference(t, outcomes)
			})
		}
	}
}

// planted reports whether an outcome is that of the count which 8.0 answers otherwise than the recorded server.
func planted(o outcome.Outcome) bool {
	return o.Op.Request().Command == "aggregate" && o.Op.Namespace().Collection == "users"
}

// checkMidlife holds a replay of that capture to the most that may be unverifiable. It returns how often the planted count differed.
func checkMidlife(t *testing.T, outcomes []outcome.Outcome, percent int) (differed int) {
	t.Helper()
	noDifference(t, slices.DeleteFunc(slices.Clone(outcomes), planted))
	if sent, open := len(outcomes)-count(outcomes, outcome.Skipped), count(outcomes, outcome.Unverifiable); sent < 3000 || 100*open > percent*sent {
		t.Errorf("%d of %d are unverifiable", open, sent)
	}
	return count(outcomes, outcome.Differed)
}

func TestMidlife(t *testing.T) {
	events := read(t, regressions+"midlife.pcap.zst")
	t.Run("no dump", func(t *testing.T) {
		saved := filepath.Join(t.TempDir(), "start")
		learned, _ := onBundled(t, Options{Settings: settings.Settings{SaveStart: saved}}, events, 500)
		checkMidlife(t, learned, 25)
		again, _ := onBundled(t, withDump(t, saved), events, 500)
		checkSavedStart(t, learned, again)
	})
	t.Run("oplog", func(t *testing.T) {
		outcomes, warnings := onBundled(t, withDump(t, regressions+"midlife-oplog.archive.gz"), events, 500)
		if checkMidlife(t, outcomes, 10) == 0 || len(warnings) > 0 {
			t.Errorf("the planted count was missed, or there are warnings: %v", warnings)
		}
	})
	t.Run("early", func(t *testing.T) {
		outcomes, warnings := onBundled(t, withDump(t, regressions+"midlife-early.archive.gz"), events, 500)
		if checkMidlife(t, outcomes, 10) == 0 || !warned(warnings, "dump-off", "is early: it was taken before the capture began, by 2.7 s to 3.7 s") {
			t.Errorf("the planted count was missed, or the warnings are %v", warnings)
		}
	})
}

// checkSavedStart wants a replay from a saved start to match what the replay that saved it matched or took, unless a write raced.
func checkSavedStart(t *testing.T, learned, again []outcome.Outcome) {
	t.Helper()
	noDifference(t, again)
	again = inRequestOrder(again)
	for i, o := range inRequestOrder(learned) {
		if (o.Verdict == outcome.Matched || o.Verdict == outcome.Seeded) && again[i].Verdict != outcome.Matched && again[i].Reason != outcome.Race {
			t.Fatalf("frame %d was %s, and is %s: %s", o.Op.Request().At.Frame, o.Verdict, again[i].Verdict, again[i].Reason)
		}
	}
}

func TestAnAlteredReplyOfASeededDocumentDiffers(t *testing.T) {
	events := read(t, regressions+"midlife.pcap.zst")
	before, _ := onBundled(t, Options{}, events, 500)
	for _, o := range slices.Backward(before) {
		if o.Verdict == outcome.Matched && o.Op.Request().Command == "find" && o.Op.Namespace().Collection == "products" {
			stock := bsonx.Path(o.Op.Reply().Body, "cursor.firstBatch.0.stock")
			stock.Data[0]++
			break
		}
	}
	after, _ := onBundled(t, Options{}, events, 500)
	expect(t, slices.DeleteFunc(after, func(o outcome.Outcome) bool { return o.Verdict != outcome.Differed }), "find differed: cursor.firstBatch.0.stock")
}
