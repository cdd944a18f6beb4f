//go:build integration

package replay

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/analyze/latency"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/poll"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/replay/settings"
)

func TestStoriesOnMongod(t *testing.T) {
	uri := mongotest.ReplicaSet(t).URI()
	shop := mongotest.Connect(t, uri).Database("shop")
	for name, c := range allStories() {
		t.Run(name, func(t *testing.T) {
			// A story drops only shop.c, and an earlier one may have written elsewhere.
			if err := shop.Drop(t.Context()); err != nil {
				t.Fatal(err)
			}
			s := newStory(t)
			c.write(s)
			expect(t, onRemote(t, uri, everything, s.Finish()), c.want...)
		})
	}
}

func TestNothingIsLeftOpenOnMongod(t *testing.T) {
	uri := mongotest.ReplicaSet(t).URI()
	shop := mongotest.Connect(t, uri).Database("shop")
	for name, run := range endings {
		t.Run(name, func(t *testing.T) {
			if err := shop.Drop(t.Context()); err != nil {
				t.Fatal(err)
			}
			run(t, uri)
			expectClean(t, uri)
		})
	}
}

func TestAServerThatRequiresAnAPIVersionIsLeftClean(t *testing.T) {
	uri := mongotest.Standalone(t, "--setParameter", "requireApiVersion=true").URI()
	s := wiretest.New(t)
	c := s.Connect(wiretest.Client{})
	c.Send(`{"insert": "c", "documents": [{"_id": 1}], "apiVersion": "1"}`).Reply(`{"n": 1}`)
	c.Send(`{"find": "c", "batchSize": 0, "apiVersion": "1", "apiStrict": true}`).Batch(1, ``)
	expect(t, onRemote(t, uri, everything, s.Finish()))
	expectClean(t, uri)
}

func TestAFailoverIsFollowed(t *testing.T) {
	first, second := mongotest.Standalone(t, "--replSet", mongotest.SetName), mongotest.Standalone(t, "--replSet", mongotest.SetName)
	mongotest.Initiate(t, mongotest.SetName, first, second)
	const half = 40
	s := newStory(t)
	s.insert(1, `{"_id": 0}`)
	s.b.Send(watch, ``).Batch(77, ``)
	work := func(from int) {
		for id := from; id < from+half; id++ {
			s.a.Send(`{"insert": "c", "documents": [{"_id": %d}], %s, "txnNumber": {"$numberLong": "%[1]d"}, "writeConcern": {"w": "majority"}}`, id, sessionA).Reply(`{"n": 1}`)
			s.a.Send(`{"count": "c"}`).Reply(`{"n": %d}`, id+1)
			s.b.Send(getMore).Batch(77, "%s", inserted(fmt.Sprint(id), id))
		}
	}
	work(1)
	before := s.Take()
	work(1 + half)

	remote := started(t, "mongodb://"+first.Addr+","+second.Addr+"/?replicaSet="+mongotest.SetName, everything, before)
	pass := drive(remote.NewPass(t.Context()))
	outcomes := pass.feed(before)
	poll.Until(t, "the replay to be under way", func() bool {
		outcomes = append(outcomes, pass.Outcomes()...)
		return len(outcomes) > half/2
	})
	admin := mongotest.Connect(t, first.URI()).Database("admin")
	poll.Until(t, "the primary to step down", func() bool {
		return admin.RunCommand(t.Context(), bson.M{"replSetStepDown": 600}).Err() == nil
	})
	last, err := pass.finish(s.Finish())
	if err != nil {
		t.Fatal(err)
	}
	outcomes = append(outcomes, last...)

	if expect(t, outcomes); count(outcomes, outcome.Matched) != 3+6*half || !warned(remote.Warnings(), "replay-failover", "") {
		t.Errorf("%d matched, with warnings %v", count(outcomes, outcome.Matched), remote.Warnings())
	}
	if n, err := mongotest.Connect(t, second.URI()).Database("shop").Collection("c").CountDocuments(t.Context(), bson.M{}); n != 1+2*half {
		t.Errorf("the new primary has %d documents: %v", n, err)
	}
}

// BenchmarkManyConnections replays 2,000 connections that are all open at once, at ten times their pace.
func BenchmarkManyConnections(b *testing.B) {
	const connections, rounds, round = 2000, 5, 20 * time.Second
	s := newStory(b)
	conns := make([]*wiretest.Conn, connections)
	for r := range rounds {
		for id := range conns {
			if r == 0 {
				conns[id] = s.Connect(wiretest.Client{Address: fmt.Sprint("10.0.1.", id%200)})
				conns[id].Send(`{"insert": "c", "documents": [{"_id": %d, "n": 0}]}`, id).Reply(`{"n": 1}`)
			} else {
				conns[id].Send(setN, id, r).Reply(updated)
			}
			conns[id].Send(`{"find": "c", "filter": {"_id": %d}}`, id).Batch(0, `{"_id": %d, "n": %d}`, id, r)
			s.Wait(round / connections)
		}
	}
	events, uri := s.Finish(), mongotest.Standalone(b).URI()
	for b.Loop() {
		var seen tally
		options := everything
		options.Speed, options.Tap = 10, seen.tap
		remote := started(b, uri, options, events)
		outcomes := play(b, remote, events)
		if expect(b, outcomes); len(remote.Warnings()) > 0 || seen.opened.Load() != connections+1 {
			b.Errorf("%d connections, with warnings %v", seen.opened.Load(), remote.Warnings())
		}
		var lag latency.Recorder
		for _, o := range outcomes {
			if o.Verdict == outcome.Matched {
				lag.Add(o.Lag)
			}
		}
		b.ReportMetric(float64(count(outcomes, outcome.Matched)), "matched")
		b.ReportMetric(lag.Summary().P99, "p99-lag-ms")
	}
}

func TestMidlifeOnMongod(t *testing.T) {
	uri := mongotest.ReplicaSet(t).URI()
	client := mongotest.Connect(t, uri)
	fresh := func(options Options, events []wire.Event) []outcome.Outcome {
		if err := client.Database("shop").Drop(t.Context()); err != nil {
			t.Fatal(err)
		}
		return onRemote(t, uri, options, events)
	}
	events, saved := read(t, regressions+"midlife.pcap.zst"), filepath.Join(t.TempDir(), "start")
	learned, _ := onBundled(t, Options{Settings: settings.Settings{SaveStart: saved}}, events, 500)
	checkSavedStart(t, learned, fresh(withDump(t, saved), events))
	if checkMidlife(t, fresh(withDump(t, regressions+"midlife-oplog.archive.gz"), events), 10) == 0 {
		t.Error("the planted count was missed")
	}
}
