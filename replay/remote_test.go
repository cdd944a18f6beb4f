package replay

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/poll"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/internal/schedule"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/replay/settings"
	"github.com/mongosleuth/mongosleuth/server"
)

// failCommand sets a failpoint over the wire, where alone it has effect.
func failCommand(t *testing.T, uri, mode, data string) {
	t.Helper()
	administer(t, uri, `{"configureFailPoint": "failCommand", "mode": %s, "data": {%s}}`, mode, data)
}

func TestEachPassHasFreshSessions(t *testing.T) {
	s, target := wiretest.New(t), newServer(t)
	s.Connect(wiretest.Client{}).Send(`{"insert": "c", "documents": [{"n": 1}], %s}`, retryable).Reply(`{"n": 1}`)
	events := s.Finish()
	remote := started(t, target.URI, everything, events)
	expect(t, play(t, remote, events))
	expect(t, play(t, remote, events))
	expect(t, onRemote(t, target.URI, everything, events))
	if n := stored(t, target.Server); n != 3 {
		t.Errorf("three passes stored %d documents", n)
	}
}

func TestALaterPassIsNotBlamedForTheFirstsWrites(t *testing.T) {
	s := wiretest.New(t)
	s.Connect(wiretest.Client{}).Send(`{"insert": "c", "documents": [{"_id": 1}]}`).Reply(`{"n": 1}`)
	events := s.Finish()
	remote := started(t, newServer(t).URI, everything, events)
	expect(t, play(t, remote, events))
	expect(t, play(t, remote, events), "insert unverifiable: "+outcome.EarlierPass.String())
}

// tally is a Tape that counts for all connections.
type tally struct{ opened, messages, closed atomic.Int64 }

func (c *tally) tap(_, _ netip.AddrPort) Tape { c.opened.Add(1); return c }
func (c *tally) Message(wire.Side, []byte)    { c.messages.Add(1) }
func (c *tally) Close(wire.Side, bool)        { c.closed.Add(1) }

func TestOneConnectionForEachRecordedOne(t *testing.T) {
	s := wiretest.New(t)
	for range 20 {
		c := s.Connect(wiretest.Client{})
		c.Send(findAll).Batch(0, ``).Send(findAll).Batch(0, ``).Close(wire.Client)
	}
	var seen tally
	expect(t, onRemote(t, newServer(t).URI, Options{Tap: seen.tap}, s.Finish()))
	if got := [3]int64{seen.opened.Load(), seen.messages.Load(), seen.closed.Load()}; got != [3]int64{20, 80, 20} {
		t.Errorf("opened, messages, closed: %v", got)
	}
}

func TestOrder(t *testing.T) {
	// The insert never returns in time. What waits for it comes after its timeout, and what does not comes first.
	for _, c := range []struct {
		session         string
		connectionOrder bool
		first           string
	}{{sessionB, false, "insert"}, {sessionB, true, "count"}, {sessionA, true, "insert"}} {
		t.Run(fmt.Sprint(c.connectionOrder, c.first), func(t *testing.T) {
			t.Parallel()
			target := newServer(t)
			failCommand(t, target.URI, `"alwaysOn"`, `"failCommands": ["insert"], "blockConnection": true, "blockTimeMS": 600000`)
			s := wiretest.New(t)
			a, b := s.Connect(wiretest.Client{}), s.Connect(wiretest.Client{})
			a.Send(`{"insert": "c", "documents": [{"_id": 1}], %s}`, sessionA).Reply(`{"n": 1}`)
			b.Send(`{"count": "d", %s}`, c.session).Reply(`{"n": 0}`)
			events := s.Finish()
			remote := started(t, target.URI, Options{Settings: settings.Settings{AllowWrites: true, ConnectionOrder: c.connectionOrder, Timeout: 2 * time.Second}}, events)
			outcomes, _ := drive(remote.NewPass(t.Context())).finish(events)
			outcomes = slices.DeleteFunc(outcomes, func(o outcome.Outcome) bool { return o.Verdict == outcome.Skipped })
			if expect(t, outcomes, "insert differed: "+outcome.Timeout.String()); outcomes[0].Op.Request().Command != c.first {
				t.Errorf("%s ended first", outcomes[0].Op.Request().Command)
			}
		})
	}
}

func TestNothingIsSentEarly(t *testing.T) {
	s := newStory(t)
	s.Wait(10 * time.Second)
	s.insert(1, `{"_id": 1}`)
	events, options := s.Finish(), everything
	options.Speed, options.StartAt = 100, time.Now().Add(200*time.Millisecond)
	expect(t, onRemote(t, newServer(t).URI, options, events))
	if early := time.Until(options.StartAt.Add(100 * time.Millisecond)); early > 0 {
		t.Errorf("it ended %s early", early)
	}
}

func TestShardsSplitTheClients(t *testing.T) {
	s := wiretest.New(t)
	for range 2 {
		for i := range 6 {
			c := s.Connect(wiretest.Client{Address: fmt.Sprint("10.0.0.", 10+i/2), Application: fmt.Sprint("app", i%2)})
			c.Send(`{"count": "client%d"}`, i).Reply(`{"n": 0}`)
		}
	}
	events, uri := s.Finish(), newServer(t).URI
	shardOf, total := map[string]int{}, 0
	for shard := 1; shard <= 3; shard++ {
		outcomes := onRemote(t, uri, Options{Settings: settings.Settings{Shard: shard, Shards: 3}}, events)
		if total += len(outcomes); count(outcomes, outcome.Matched) != 4 {
			t.Errorf("shard %d has %d requests", shard, count(outcomes, outcome.Matched))
		}
		for _, o := range outcomes {
			if client := o.Op.Request().Collection; client != "" {
				if other, ok := shardOf[client]; ok && other != shard {
					t.Errorf("%s is in shards %d and %d", client, other, shard)
				}
				shardOf[client] = shard
			}
		}
	}
	if total != 24 {
		t.Errorf("the shards have %d outcomes for 24 requests", total)
	}
}

func TestOnlyWhatIsSafeIsSentAgainAfterAFailure(t *testing.T) {
	const insert = `{"insert": "c", "documents": [{"_id": 1}], %s}`
	for name, c := range map[string]struct {
		session, failure string
		want             []string
	}{
		"turned away":        {sessionA, `"errorCode": 10107`, nil},
		"cut off, retryable": {retryable, `"closeConnection": true`, nil},
		"cut off":            {sessionA, `"closeConnection": true`, []string{"insert unverifiable: " + outcome.Failover.String(), "find unverifiable: " + outcome.Failover.String()}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, target := newStory(t), newServer(t)
			s.a.Send(insert, c.session).Reply(`{"n": 1}`)
			s.a.Send(findAll).Batch(0, `{"_id": 1}`)
			events := s.Finish()
			failCommand(t, target.URI, `{"times": 1}`, `"failCommands": ["insert"], `+c.failure)
			remote := started(t, target.URI, everything, events)
			if expect(t, play(t, remote, events), c.want...); !warned(remote.Warnings(), "replay-failover", "") {
				t.Errorf("warnings: %v", remote.Warnings())
			}
		})
	}
}

func TestAWriteBehindAnOpenTransactionDoesNotHang(t *testing.T) {
	t.Parallel()
	// In the recording the write came just before the transaction took the document, and the commit waits for its end.
	s := newStory(t)
	s.insert(1, `{"_id": 1, "n": 0}`)
	s.a.Send(`{"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$set": {"n": 1}}}], %s}`, startsTxn).Reply(updated)
	s.b.Send(setN, 1, 2).Reply(updated)
	s.a.Send(`{"commitTransaction": 1, %s, "$db": "admin"}`, inTxn).Reply(`{}`)
	expect(t, onRemote(t, newServer(t).URI, everything, s.Finish()))
}

func TestATargetThatNeverRepliesEndsTheReplay(t *testing.T) {
	s, target := wiretest.New(t), newServer(t)
	c := s.Connect(wiretest.Client{})
	for range 100 {
		c.Send(findAll).Batch(0, ``)
	}
	events := s.Finish()
	failCommand(t, target.URI, `"alwaysOn"`, `"failCommands": ["find"], "blockConnection": true, "blockTimeMS": 600000`)
	remote := started(t, target.URI, Options{Settings: settings.Settings{Timeout: 10 * time.Millisecond}}, events)
	outcomes, err := drive(remote.NewPass(t.Context())).finish(events)
	if n := count(outcomes, outcome.Differed); err == nil || !strings.Contains(err.Error(), "--timeout") || n != schedule.MaxTimeouts {
		t.Errorf("%d differed, with %v", n, err)
	}
}

func TestInterruptAbortsOpenTransactions(t *testing.T) {
	s, target := newStory(t), newServer(t)
	s.insert(1, `{"_id": 1, "n": 0}`)
	s.a.Send(`{"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$set": {"n": 1}}}], %s}`, startsTxn).Reply(updated)
	s.Wait(50 * time.Second)
	s.a.Send(`{"commitTransaction": 1, %s, "$db": "admin"}`, inTxn).Reply(`{}`)
	events, options := s.Finish(), everything
	options.Speed = 0.1
	remote := started(t, target.URI, options, events)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	pass := drive(remote.NewPass(ctx))
	outcomes := pass.feed(events)
	poll.Until(t, "the transaction to begin", func() bool {
		outcomes = append(outcomes, pass.Outcomes()...)
		return count(outcomes, outcome.Matched) == 3
	})
	interrupt()
	if last, err := pass.finish(nil); len(last) > 0 || err != nil {
		t.Errorf("after the interrupt: %q, %v", surprises(last), err)
	}
	if target.Run(server.Request{Body: wiretest.Doc(t, `{"delete": "c", "deletes": [{"q": {"_id": 1}, "limit": 1}], "$db": "shop"}`)}).Blocked {
		t.Error("the transaction is still open")
	}
}

func TestAStandaloneIsSparedWhatItLacks(t *testing.T) {
	s := newStory(t)
	for range 2 {
		s.a.Send(`{"insert": "c", "documents": [{"n": 1}], "writeConcern": {"w": 3}, %s}`, retryable).Reply(`{"n": 1}`)
	}
	s.b.Send(watch, ``).Batch(77, ``)
	s.b.Send(getMore).Batch(77, ``)
	uri := listen(t, server.New(server.Options{}), server.ListenOptions{Standalone: true}).URI()
	expect(t, onRemote(t, uri, everything, s.Finish()),
		"insert skipped: "+outcome.RepeatedWrite.String(), "aggregate skipped: "+outcome.NeedsReplicaSet.String(), "getMore skipped: "+outcome.CursorNotOpened.String())
}

func TestLegacyOpcodesGoAsCommands(t *testing.T) {
	outcomes := onRemote(t, newServer(t).URI, everything, read(t, corpus+"form-legacy-opcodes.pcap.zst"))
	legacy := slices.DeleteFunc(outcomes, func(o outcome.Outcome) bool { return !o.Op.Request().LegacyQuery })
	expect(t, legacy)
}

func TestTLS(t *testing.T) {
	// httptest has a certificate for 127.0.0.1.
	web := httptest.NewUnstartedServer(nil)
	web.StartTLS()
	web.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	listener := listen(t, server.New(server.Options{}), server.ListenOptions{TLS: &tls.Config{Certificates: web.TLS.Certificates}})
	uri := "mongodb://" + hostOf(t, listener.URI()) + "/?tls=true"
	if _, err := start(t, uri, everything, nil); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("without the authority: %v", err)
	}
	expect(t, onRemote(t, uri+"&tlsCAFile="+url.QueryEscape(authority), everything, newStory(t).Finish()))
}

func TestInterruptEndsTheWaitForAReply(t *testing.T) {
	s, target := wiretest.New(t), newServer(t)
	s.Connect(wiretest.Client{}).Send(findAll).Batch(0, ``)
	events := s.Finish()
	failCommand(t, target.URI, `"alwaysOn"`, `"failCommands": ["find"], "blockConnection": true, "blockTimeMS": 3600000`)
	var seen tally
	remote := started(t, target.URI, Options{Settings: settings.Settings{Timeout: time.Hour}, Tap: seen.tap}, events)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	pass := drive(remote.NewPass(ctx))
	pass.feed(events)
	poll.Until(t, "the request to be sent", func() bool { return seen.messages.Load() > 0 })
	interrupt()
	if last, err := pass.finish(nil); len(last) > 0 || err != nil || len(remote.Warnings()) > 0 {
		t.Errorf("%q, %v, %v", surprises(last), err, remote.Warnings())
	}
}

func TestWhatReplayAddsKeepsTheStableAPIFields(t *testing.T) {
	const api = `"apiVersion": "1", "apiStrict": true, "apiDeprecationErrors": true`
	s := newStory(t)
	s.insert(3, threeDocs)
	// The target cuts this batch short, so replay adds a getMore.
	s.a.Send(`{"find": "c", "batchSize": 0, "sort": {"_id": 1}, %s}`, api).Batch(1, `{"_id": 1, "k": 1, "v": 1, "n": 0}`)
	s.a.Send(`{"find": "c", "batchSize": 1, "sort": {"_id": 1}, %s}`, api).Batch(2, `{"_id": 1, "k": 1, "v": 1, "n": 0}`)
	s.a.Send(`{"killCursors": "c", "cursors": [{"$numberLong": "2"}], %s}`, api).Reply(`{}`)
	s.a.Send(`{"update": "c", "updates": [{"q": {"k": 1}, "u": {"$inc": {"n": 1}}}], %s, %s}`, startsTxn, api).Reply(updated)
	target := newWatchedServer(t)
	expect(t, onRemote(t, target.URI(), everything, s.Finish()))
	for command, want := range map[string]int{"find": 3, "getMore": 1, "killCursors": 1, "abortTransaction": 1} {
		requests := target.stop(command)
		if len(requests) != want {
			t.Errorf("%s was sent %d times, want %d", command, len(requests), want)
		}
		for _, request := range requests {
			for _, field := range []string{"apiVersion", "apiStrict", "apiDeprecationErrors"} {
				if !bsonx.Truthy(bsonx.Get(request, field)) {
					t.Errorf("%s lacks %s", request, field)
				}
			}
		}
	}
}
