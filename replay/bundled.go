package replay

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
	"github.com/mongosleuth/mongosleuth/replay/internal/judge"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/internal/schedule"
	"github.com/mongosleuth/mongosleuth/replay/internal/seed"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/server"
)

// bundledLag is how many batches the server may fall behind the input. Outcomes
// are handed out at exactly this lag, so that scheduling cannot change a report.
const bundledLag = 3

// maxSpent is the longest list of outcomes whose memory is used again.
const maxSpent = 4096

// Bundled is the [Runner] for the bundled server, which runs in process and on the capture's
// clock. Its outcomes depend on the events alone, however they are batched.
//
// The server is the slowest stage, so it has a goroutine to itself, and the caller's puts the requests in order.
type Bundled struct {
	options   Options
	sequencer *order.Sequencer
	// These belong to the server's goroutine while any batch is pending. start is nil unless it is to be saved.
	serial *schedule.Serial
	judge  *judge.Judge
	seeder *seed.Seeder
	start  *seed.Start
	target *send.Bundled

	warnings []wire.Warning
	err      error

	batches, played chan batch
	pending         int
	// spent is what Outcomes returned last, whose memory the next batch uses.
	spent []outcome.Outcome
}

// batch is steps to run, and the time that the clock then moves to. It comes back with their outcomes.
type batch struct {
	steps    []*order.Step
	idle     time.Time
	outcomes []outcome.Outcome
}

// NewBundled returns a runner with a server of its own, which holds the dump or nothing. End it with [Bundled.Flush].
func NewBundled(options Options) (_ *Bundled, err error) {
	var moment dumpMoment
	if options.Start != nil {
		if moment, err = momentOf(options.Start); err != nil {
			return nil, err
		}
	}
	b := &Bundled{
		options: options, sequencer: order.New(options.ordering(moment)), target: send.NewBundled(options.MaxMemory, options.Tap),
		batches: make(chan batch, bundledLag+1), played: make(chan batch, bundledLag+2),
	}
	matcher := match.New(options.Ignore, nil)
	verdicts := judge.New(matcher, b.target.Holds)
	player := send.NewPlayer(b.target, matcher, false)
	var performer send.Performer = player
	if options.Answers {
		// The bundled server has no races, but the replay that it is compared with may have been on a deployment.
		verdicts.KeepAnswers(judge.Disorder{Races: true})
		performer = send.NewDigester(player)
	}
	if options.Start != nil {
		notes, err := b.target.Load(options.Start)
		if err != nil {
			return nil, err
		}
		b.warnings = dumpWarnings(notes)
		verdicts.UseDump(moment.Dump)
		b.preload(verdicts)
	}
	if options.SaveStart != "" {
		if b.start, err = seed.NewStart(options.SaveStart); err != nil {
			return nil, err
		}
	}
	b.judge, b.seeder = verdicts, seed.New(b.target, verdicts, options.MaxMemory, b.start)
	b.serial = schedule.NewSerial(b.target, performer, verdicts, b.seeder, options.Trace)
	go func(batches <-chan batch) {
		for each := range batches {
			clear(each.outcomes)
			each.outcomes = b.serial.Run(each.outcomes[:0], each.steps)
			b.target.Advance(each.idle)
			b.played <- each
		}
		b.played <- batch{outcomes: b.serial.Finish()}
	}(b.batches)
	return b, nil
}

// preload tells the stages of the collections that the dump has brought.
func (b *Bundled) preload(verdicts *judge.Judge) {
	if b.target.Err() != nil {
		return
	}
	for _, c := range b.Server(nil).Collections() {
		var indexes []bsonx.Doc
		for _, index := range c.Indexes {
			indexes = append(indexes, index.Spec)
		}
		name := mongo.Namespace{DB: c.DB, Collection: c.Name}
		b.sequencer.Preload(name, c.Options)
		verdicts.Preload(name, c.Options, indexes)
	}
}

// Server returns the server that stands in for a recorded deployment. For nil that is the first one used,
// which has the dump. It returns nil if nothing of the deployment was replayed, or once replay has
// stopped. Call it and look into it only before the first event, or straight after Wait or Flush.
func (b *Bundled) Server(deployment *history.Deployment) *server.Server {
	number, used := b.sequencer.Deployment(deployment)
	if !used && deployment != nil {
		return nil
	}
	return b.target.Server(number)
}

// Observe takes the next event.
func (b *Bundled) Observe(event history.Event) { b.sequencer.Observe(event) }

// Outcomes ends a batch of events, and returns the outcomes of an earlier batch, in the order of replay.
// The list is good until the next call of Outcomes or Flush.
func (b *Bundled) Outcomes() []outcome.Outcome {
	b.send()
	if b.pending <= bundledLag {
		return nil
	}
	b.spent = b.receive()
	return b.spent
}

func (b *Bundled) receive() []outcome.Outcome {
	each := <-b.played
	b.pending--
	b.sequencer.Reuse(each.steps)
	return each.outcomes
}

func (b *Bundled) send() {
	if cap(b.spent) > maxSpent {
		b.spent = nil
	}
	b.batches <- batch{b.sequencer.Steps(), b.sequencer.Idle(), b.spent}
	b.spent = nil
	b.pending++
}

// Wait returns the outcomes of all the batches so far, except those that depend on events to come.
func (b *Bundled) Wait() (outcomes []outcome.Outcome) {
	for b.pending > 0 {
		outcomes = append(outcomes, b.receive()...)
	}
	return outcomes
}

// Flush returns the last outcomes, once the input has ended. It saves the starting state, if that was asked for.
func (b *Bundled) Flush() []outcome.Outcome {
	if b.batches == nil {
		return nil
	}
	b.sequencer.Flush()
	b.send()
	close(b.batches)
	b.batches = nil
	b.pending++
	outcomes := b.Wait()
	if b.start != nil {
		defer b.start.Close()
		var note string
		if note, b.err = b.start.Save(); note != "" {
			b.warnings = append(b.warnings, wire.Warning{Code: "replay-start-incomplete", Message: note})
		}
	}
	return outcomes
}

// Err is the failure to save the starting state. A lack of memory shows in the outcomes and the warnings.
func (b *Bundled) Err() error { return b.err }

// Warnings lists what has limited the replay so far. Call it straight after Wait or Flush.
func (b *Bundled) Warnings() []wire.Warning {
	warnings := slices.Concat(b.sequencer.Warnings(), b.warnings, b.judge.Warnings())
	if n := b.seeder.Forgotten(); n > 0 {
		warnings = append(warnings, wire.Warning{Code: "replay-documents-forgotten", Message: fmt.Sprintf(
			"replay forgot the %s that had gone unused longest, to stay within the bundled server's %s; raise --max-memory to verify what depends on them",
			words.Counted(n, "document"), humanize.Bytes(uint64(b.options.MaxMemory)))})
	}
	if err := b.target.Err(); err != nil {
		warnings = append(warnings, wire.Warning{Code: "replay-out-of-memory", Message: fmt.Sprintf(
			"%v into the bundled server's %s; raise --max-memory to cover the %d requests that were skipped",
			err, humanize.Bytes(uint64(b.options.MaxMemory)), b.serial.Missed())})
	}
	return warnings
}
