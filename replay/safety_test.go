package replay

import (
	"bytes"
	"encoding/hex"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/replay/settings"
	"github.com/mongosleuth/mongosleuth/server"
)

func hostOf(t *testing.T, uri string) string {
	t.Helper()
	parsed, err := url.Parse(uri)
	if err != nil {
		t.Fatal(err)
	}
	return parsed.Host
}

func TestNothingIsChangedWithoutLeave(t *testing.T) {
	s := wiretest.New(t)
	c := s.Connect(wiretest.Client{})
	writes := []string{
		`{"insert": "c", "documents": [{"_id": 2}]}`,
		`{"update": "c", "updates": [{"q": {}, "u": {"$set": {"n": 1}}}]}`,
		`{"findandmodify": "c", "query": {}, "update": {"$set": {"n": 2}}}`,
		`{"delete": "c", "deletes": [{"q": {"_id": 2}, "limit": 1}]}`,
		`{"aggregate": "c", "pipeline": [{"$merge": "copy"}], "cursor": {}}`,
		`{"aggregate": "c", "pipeline": [{"$merge": {"into": "merged"}}], "cursor": {}}`,
		`{"mapReduce": "c", "map": "", "reduce": "", "out": {"merge": "reduced"}}`,
		`{"mapReduce": "c", "map": "", "reduce": "", "out": {"db": "far", "reduce": "reduced"}}`,
		`{"collMod": "c", "validationLevel": "off"}`,
		`{"createIndexes": "c", "indexes": [{"key": {"n": 1}, "name": "n_1"}]}`,
		`{"renameCollection": "shop.copy", "to": "shop.other", "$db": "admin"}`,
	}
	drops := []string{
		`{"aggregate": "c", "pipeline": [{"$out": "merged"}], "cursor": {}}`,
		`{"aggregate": "c", "pipeline": [{"$out": {"db": "shop", "coll": "merged"}}], "explain": false, "cursor": {}}`,
		`{"mapreduce": "c", "map": "", "reduce": "", "out": "merged"}`,
		`{"mapReduce": "c", "map": "", "reduce": "", "out": {"replace": "merged", "db": "shop"}}`,
		`{"collMod": "c", "cappedMax": 1}`,
		`{"collMod": "c", "cappedSize": 256}`,
		`{"dropIndexes": "c", "index": "n_1"}`,
		`{"renameCollection": "shop.other", "to": "shop.c", "dropTarget": true, "$db": "admin"}`,
		`{"drop": "c"}`,
		`{"dropDatabase": 1}`,
	}
	reads := []string{
		`{"aggregate": "c", "pipeline": [{"$out": "copy"}], "explain": true}`,
		`{"explain": {"aggregate": "c", "pipeline": [{"$out": "copy"}], "cursor": {}}}`,
		`{"explain": {"delete": "c", "deletes": [{"q": {}, "limit": 0}]}, "verbosity": "executionStats"}`,
		`{"aggregate": "c", "pipeline": [{"$project": {"text": {"$literal": {"$out": "copy"}}}}], "cursor": {}}`,
		`{"mapReduce": "c", "map": "", "reduce": "", "out": {"inline": 1}}`,
	}
	for _, request := range slices.Concat(reads, writes, drops, []string{`{"convertToCapped": "c", "size": 1}`, `{"compact": "c"}`}) {
		c.Send("%s", request).Reply(`{}`)
	}
	events := s.Finish()

	for _, c := range []struct {
		options                   Options
		writes, drops, namespaces int
	}{
		{Options{}, len(writes), len(drops), 1},
		{Options{Settings: settings.Settings{AllowDrop: true}}, len(writes) + len(drops), 0, 1},
		{Options{Settings: settings.Settings{AllowWrites: true}}, 0, len(drops), 3},
		{everything, 0, 0, 0},
	} {
		target := newServer(t)
		execute(t, target.Server, `{"insert": "c", "documents": [{"_id": 1}], "$db": "shop"}`)
		before := target.Document("shop", "c", bsonx.Int32(1))
		remote := started(t, target.URI, c.options, events)
		reasons := map[outcome.Reason]int{}
		for _, o := range play(t, remote, events) {
			reasons[o.Reason]++
		}
		if reasons[outcome.NeedsAllowWrites] != c.writes || reasons[outcome.NeedsAllowDrop] != c.drops || reasons[outcome.NotAllowed] != 2 || len(target.Collections()) != c.namespaces {
			t.Errorf("%+v: %v, leaving %d collections", c.options, reasons, len(target.Collections()))
		}
		if !c.options.AllowWrites && !bytes.Equal(before, target.Document("shop", "c", bsonx.Int32(1))) {
			t.Errorf("%+v changed the document", c.options)
		}
		if warned(remote.Warnings(), "replay-drops-skipped", "10; --allow-drop with --allow-writes sends them, to shop, shop.c, shop.merged") != (c.drops > 0) || warned(remote.Warnings(), "replay-writes-skipped", "") != (c.writes > 0) {
			t.Errorf("%+v: warnings %v", c.options, remote.Warnings())
		}
	}
}

func TestASkippedWriteExcusesOnlyItsDocuments(t *testing.T) {
	target := newServer(t)
	execute(t, target.Server, `{"insert": "c", "documents": [{"_id": 1, "n": 0}, {"_id": 2, "n": 0}], "$db": "shop"}`)
	s := wiretest.New(t)
	c := s.Connect(wiretest.Client{})
	c.Send(setN, 1, 5).Reply(updated)
	c.Send(`{"find": "c", "filter": {"_id": 1}}`).Batch(0, `{"_id": 1, "n": 5}`)
	c.Send(`{"find": "c", "filter": {"_id": 2}}`).Batch(0, `{"_id": 2, "n": 5}`)
	expect(t, onRemote(t, target.URI, Options{}, s.Finish()),
		"update skipped: "+outcome.NeedsAllowWrites.String(), "find unverifiable: "+outcome.SkippedWrite.String(), "find differed: cursor.firstBatch.0.n")
}

func TestASkippedWriteOutlastsAnEarlierProofOfAbsence(t *testing.T) {
	s := newStory(t)
	s.a.Send(`{"listIndexes": "c"}`).Fail(int(mongo.NamespaceNotFound), "ns does not exist")
	s.insert(1, `{"_id": 1}`)
	s.a.Send(findAll).Batch(0, `{"_id": 1}`)
	expect(t, onRemote(t, newServer(t).URI, Options{}, s.Finish()),
		"drop skipped: "+outcome.NeedsAllowDrop.String(), "insert skipped: "+outcome.NeedsAllowWrites.String(), "find unverifiable: "+outcome.SkippedWrite.String())
}

func TestASkippedWriteExcusesNoEarlierRead(t *testing.T) {
	s := wiretest.New(t)
	c := s.Connect(wiretest.Client{})
	c.Send(findAll).Batch(0, `{"_id": 1, "n": 0}`)
	c.Send(setN, 1, 5).Reply(updated)
	expect(t, onRemote(t, newServer(t).URI, Options{}, s.Finish()), "find differed: cursor.firstBatch.0", "update skipped: "+outcome.NeedsAllowWrites.String())
}

func TestARecordedServerIsRefused(t *testing.T) {
	target := newServer(t)
	host := hostOf(t, target.URI)
	for name, client := range map[string]wiretest.Client{
		"by address":     {Server: host},
		"as a member":    {Hello: `{"setName": "rs0", "hosts": ["` + host + `"]}`},
		"by its process": {Hello: `{"topologyVersion": {"processId": {"$oid": "` + processOf(t, target.URI) + `"}}}`},
	} {
		s := wiretest.New(t)
		s.Connect(client).Send(`{"insert": "c", "documents": [{}]}`).Reply(`{"n": 1}`)
		events := s.Finish()
		if _, err := start(t, target.URI, everything, events); err == nil || !strings.Contains(err.Error(), "--allow-recorded-target") {
			t.Errorf("%s: %v", name, err)
		}

		options := everything
		options.Target = target.URI
		piped, err := NewRemote(options)
		if err == nil {
			err = piped.Start(t.Context(), nil)
		}
		if err != nil {
			t.Fatal(err)
		}
		if _, err := drive(piped.NewPass(t.Context())).finish(events); err == nil {
			t.Errorf("%s: accepted without a survey", name)
		}
		piped.Close()
		if n := stored(t, target.Server); n > 0 {
			t.Fatalf("%s: the insert was sent", name)
		}
		started(t, target.URI, Options{Settings: settings.Settings{AllowRecordedTarget: true}}, events)
	}
}

func processOf(t *testing.T, uri string) string {
	t.Helper()
	id := started(t, uri, Options{}, nil).topologies[0].Members()[0].Process
	return hex.EncodeToString(id[:])
}

func TestDryRunConnectsToNothing(t *testing.T) {
	var seen atomic.Int64
	listener := listen(t, server.New(server.Options{}), server.ListenOptions{Observe: func(events []wire.Event) {
		for _, event := range events {
			if event.Conn != nil {
				seen.Add(1)
			}
		}
	}})
	s := newStory(t)
	s.insert(1, `{"_id": 1}`)
	options := startingFrom(t, Options{Settings: settings.Settings{AllowWrites: true, Speed: 1e-9, DryRun: true}}, corpus+"restore-dump")
	expect(t, onRemote(t, listener.URI(), options, s.Finish()), "drop skipped: "+outcome.NeedsAllowDrop.String(), "insert unverifiable: "+outcome.DryRun.String())
	if _ = listener.Close(); seen.Load() > 0 {
		t.Errorf("the server saw %d events", seen.Load())
	}
}

func TestLogin(t *testing.T) {
	const password = "not-to-be-printed"
	s := server.New(server.Options{})
	if err := s.SetUser("app", password); err != nil {
		t.Fatal(err)
	}
	host := hostOf(t, listen(t, s, server.ListenOptions{}).URI())
	for uri, want := range map[string]string{
		"mongodb://" + host:                           "requires a login",
		"mongodb://app:wrong" + password + "@" + host: "cannot connect or log in",
	} {
		if _, err := start(t, uri, everything, nil); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), password) {
			t.Errorf("%v, want %q", err, want)
		}
	}
	t.Setenv(deployment.UserVariable, "app")
	t.Setenv(deployment.PasswordVariable, password)
	remote := started(t, "mongodb://"+host+"/?compressors=zstd", everything, nil)
	expect(t, play(t, remote, newStory(t).Finish()))
	if uri, _, _ := remote.Describe(); uri != "mongodb://"+host {
		t.Errorf("the target is called %s", uri)
	}
}

func TestDumpIsLoadedOnceAndRenamed(t *testing.T) {
	events, target := read(t, corpus+"replay-midlife.pcap.zst"), newServer(t)
	options := everything
	options = startingFrom(t, options, corpus+"replay-midlife.archive.gz")
	options.MapDB = map[string]string{"store": "trial"}
	outcomes := onRemote(t, target.URI, options, events)
	if count(outcomes, outcome.Matched)+count(outcomes, outcome.Skipped) != len(outcomes) || count(outcomes, outcome.Matched) < 800 {
		t.Errorf("%q", surprises(outcomes))
	}
	for _, c := range target.Collections() {
		if c.DB != "trial" {
			t.Errorf("%s.%s exists", c.DB, c.Name)
		}
	}
	if _, err := start(t, target.URI, options, events); err == nil || !strings.Contains(err.Error(), "already has trial.") {
		t.Errorf("a second load: %v", err)
	}
}

func TestOnlyAUsersDatabaseCanBeMapped(t *testing.T) {
	uri := newServer(t).URI
	for from, to := range map[string]string{"shop": "admin", "a.b": "c", "d": ""} {
		if _, err := NewRemote(Options{Settings: settings.Settings{Target: uri, MapDB: map[string]string{from: to}}}); err == nil {
			t.Errorf("%s=%s is accepted", from, to)
		}
	}
}

func TestARemoteReplayNeedsATarget(t *testing.T) {
	if _, err := NewRemote(Options{}); err == nil {
		t.Error("it would be sent all that the bundled server is")
	}
}
