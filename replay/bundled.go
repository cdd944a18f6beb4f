package replay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/server"
)

// bundledLag is how many batches the server may fall behind the input. Outcomes
// are handed out at exactly this lag, so that scheduling cannot change a report.
const bundledLag = 3

// BundledOptions configures a replay on the bundled server.
type BundledOptions struct {
	Options
	// MaxMemory bounds, in bytes, what the servers of all deployments hold
	// together. Replay stops with a warning once that could change a reply, or
	// at the start if the dump does not fit. Zero is no limit.
	MaxMemory int64
}

// Bundled replays on the bundled server, in process and on the capture's
// clock. Its outcomes depend on the events alone, however they are batched.
//
// The server is the slowest stage, so it has a goroutine to itself, and the
// caller's puts the requests in order. The methods are for one goroutine.
type Bundled struct {
	sequencer *sequencer
	// simulator belongs to its goroutine while any batch is pending.
	simulator *simulator
	notes     []string

	steps []step
	idle  time.Time

	batches  chan []step
	outcomes chan []outcome.Outcome
	pending  int
}

// NewBundled returns a replayer with a server of its own, which holds the dump
// or nothing. End it with [Bundled.Flush].
func NewBundled(options BundledOptions) (*Bundled, error) {
	b := &Bundled{
		simulator: newSimulator(options),
		batches:   make(chan []step, bundledLag+1), outcomes: make(chan []outcome.Outcome, bundledLag+2),
	}
	b.sequencer = newSequencer(&chooser{Selection: options.Selection}, func(o *op) { b.steps = append(b.steps, step{o, b.idle}) })
	b.sequencer.hangsUp = options.Tap != nil
	site := b.sequencer.add()
	if options.Dump != "" {
		if err := b.load(site, options.Dump); err != nil {
			return nil, err
		}
	}
	go b.simulator.serve(b.batches, b.outcomes)
	return b, nil
}

// Server returns the server that stands in for the capture's first deployment,
// or nil once replay has stopped. Call it and look into it only before the first
// Feed, or straight after Wait or Flush.
func (b *Bundled) Server() *server.Server {
	if b.simulator.stopped() {
		return nil
	}
	return b.simulator.servers[0]
}

func (b *Bundled) load(site *site, dump string) (err error) {
	first := b.Server()
	if b.notes, err = first.Load(context.Background(), dump); errors.Is(err, server.ErrMaxMemory) {
		b.simulator.stop("nothing was replayed, because the dump does not fit")
		return nil
	} else if err != nil {
		return err
	}
	for _, loaded := range first.Collections() {
		c := b.sequencer.preload(site, namespace{loaded.DB, loaded.Name}, originKnown)
		b.sequencer.defineView(site, c, loaded.Options)
		c.noteOptions(loaded.Options)
		for _, index := range loaded.Indexes {
			c.noteIndex(index.Spec)
		}
	}
	return nil
}

// Observe takes the next event.
func (b *Bundled) Observe(event history.Event) {
	b.sequencer.feed(&event)
	if b.sequencer.queue.head() == nil {
		b.idle = b.sequencer.now
	}
}

// Err is always nil. A lack of memory shows in the outcomes and the warnings.
func (b *Bundled) Err() error { return nil }

// Outcomes ends a batch of events, and returns the outcomes of an earlier batch, in the order of replay.
func (b *Bundled) Outcomes() []outcome.Outcome {
	b.send()
	if b.pending <= bundledLag {
		return nil
	}
	b.pending--
	return <-b.outcomes
}

func (b *Bundled) send() {
	b.batches <- append(b.steps, step{idle: b.idle})
	b.steps = make([]step, 0, len(b.steps)+1)
	b.pending++
}

// Wait returns the outcomes of all the batches so far, except those that depend on events to come.
func (b *Bundled) Wait() (outcomes []outcome.Outcome) {
	for ; b.pending > 0; b.pending-- {
		outcomes = append(outcomes, <-b.outcomes...)
	}
	return outcomes
}

// Flush returns the last outcomes, once the input has ended. Nothing may be fed after it.
func (b *Bundled) Flush() []outcome.Outcome {
	if b.batches == nil {
		return nil
	}
	b.sequencer.flush()
	b.send()
	close(b.batches)
	b.batches = nil
	b.pending++
	return b.Wait()
}

// Warnings lists what has limited the replay so far. Call it straight after Wait or Flush.
func (b *Bundled) Warnings() []wire.Warning {
	warnings := b.sequencer.warnings()
	for _, note := range b.notes {
		warnings = append(warnings, wire.Warning{Code: "dump", Message: note})
	}
	if s := b.simulator; s.stopped() {
		warnings = append(warnings, wire.Warning{Code: "replay-out-of-memory", Message: fmt.Sprintf(
			"%s into the bundled server's %s; raise --max-memory to cover the %d requests that were skipped",
			s.shortfall, humanize.Bytes(uint64(s.options.MaxMemory)), s.missed)})
	}
	return warnings
}
