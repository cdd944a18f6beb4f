package decode

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

// result is all that a reader yielded.
type result struct {
	Summary
	events []wire.Event
}

// read decodes inputs to their end, and checks the promises that hold for any input.
func read(t testing.TB, options Options, paths ...string) result {
	t.Helper()
	r, err := Open(t.Context(), paths, options)
	if err != nil {
		t.Fatal(err)
	}
	return readRest(t, r)
}

func readRest(t testing.TB, r *Reader) result {
	t.Helper()
	return readUntilEOF(t.Context(), t, r, nil)
}

// readUntilEOF adds the rest to the events already taken.
func readUntilEOF(ctx context.Context, t testing.TB, r *Reader, taken []wire.Event) result {
	t.Helper()
	defer r.Close()
	got := result{events: taken}
	for {
		events, err := r.Next(ctx)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		got.events = append(got.events, events...)
	}
	got.Summary = r.Summary()
	got.checkPromises(t)
	return got
}

func (r result) checkPromises(t testing.TB) {
	t.Helper()
	open, requested := map[*wire.Conn]bool{}, map[*wire.Exchange]bool{}
	var clock time.Time
	for i, e := range r.events {
		if e.Kind == wire.Tick || e.Kind == wire.Noticed || e.Kind == wire.Troubled && e.Conn == nil {
			continue
		}
		if e.At.Time.Before(clock) && !r.warns("clock-jump") {
			t.Fatalf("event %d is out of time order", i)
		}
		clock = e.At.Time
		if _, known := open[e.Conn]; known == (e.Kind == wire.Opened) || known && !open[e.Conn] {
			t.Fatalf("event %d (kind %d) is not between its connection's Opened and Closed", i, e.Kind)
		}
		open[e.Conn] = e.Kind != wire.Closed
		switch x := e.Exchange; e.Kind {
		case wire.Requested:
			requested[x] = true
			checkBody(t, &x.Request.Message)
		case wire.Ended:
			replyOnly := x.Continuation || x.Ending == wire.Unrequested || x.Ending == wire.RequestUnseen
			if requested[x] == replyOnly {
				t.Fatalf("event %d ends an exchange (ending %d) that is wrongly announced", i, x.Ending)
			}
			delete(requested, x)
			if replyOnly || x.Ending == wire.Answered {
				checkBody(t, &x.Reply.Message)
			}
		}
	}
	for conn, isOpen := range open {
		if isOpen {
			t.Fatalf("connection %d is never closed", conn.ID)
		}
	}
	if len(requested) > 0 {
		t.Fatalf("%d exchanges never end", len(requested))
	}
}

func checkBody(t testing.TB, m *wire.Message) {
	t.Helper()
	if err := bsonx.Validate(m.Body); err != nil {
		t.Fatalf("the body at frame %d: %v", m.At.Frame, err)
	}
}

func (r result) warns(code string) bool {
	for _, w := range r.Warnings {
		if w.Code == code {
			return true
		}
	}
	return false
}

func (r result) commands() map[string]int {
	counts := map[string]int{}
	for _, e := range r.events {
		if e.Kind == wire.Requested {
			counts[e.Exchange.Request.Command]++
		}
	}
	return counts
}

func (r result) endings() map[wire.Ending]int {
	counts := map[wire.Ending]int{}
	for _, e := range r.events {
		if e.Kind == wire.Ended {
			counts[e.Exchange.Ending]++
		}
	}
	return counts
}

func readPackets(t testing.TB, packets []packettest.Packet) result {
	t.Helper()
	return read(t, Options{Stdin: bytes.NewReader(packettest.Pcap(packets))}, "-")
}

func (r result) codes() string {
	var codes []string
	for _, w := range r.Warnings {
		codes = append(codes, w.Code)
	}
	return strings.Join(codes, " ")
}

var endingNames = [...]string{"unknown", "answered", "not-asked", "lost", "unrequested", "request-unseen"}

// exchanges lists how each exchange ended, as in "find:answered+late".
func (r result) exchanges() string {
	var words []string
	for _, e := range r.events {
		if e.Kind != wire.Ended {
			continue
		}
		x := e.Exchange
		word := x.Request.Command + ":" + endingNames[x.Ending]
		for i, set := range []bool{x.Late, x.Continuation, x.Request.Awaited, x.Request.Partial || x.Reply.Partial} {
			if set {
				word += []string{"+late", "+more", "+awaited", "+partial"}[i]
			}
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }
