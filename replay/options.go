package replay

import (
	"net/netip"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// Options are those of a replay on any target.
type Options struct {
	// Dump is a mongodump directory or archive with the state before the capture.
	Dump string
	// Ignore lists paths of reply fields that do not count.
	Ignore []string
	// Selection says which requests get an outcome. A deployment is sent only
	// those. The bundled server runs the others too, to keep its data right.
	Selection Selection
	// DryRun sends nothing. What would be sent is unverifiable, for the reason [outcome.DryRun].
	DryRun bool
	// Tap, if set, is called for each connection to the target, and perhaps from several goroutines.
	Tap func(client, server netip.AddrPort) Tape
}

// Tape receives the traffic of one connection.
type Tape interface {
	// Message takes a whole wire message, to keep.
	Message(from wire.Side, message []byte)
	Close(by wire.Side, reset bool)
}

// Runner is one pass over a history, on either kind of target. Its methods are for the goroutine that feeds the history.
type Runner interface {
	// Observe takes the next event.
	Observe(history.Event)
	// Outcomes follows each batch of events. It returns outcomes that are finished, and waits if the input is far ahead.
	Outcomes() []outcome.Outcome
	// Flush ends the pass and returns its last outcomes.
	Flush() []outcome.Outcome
	// Err is what has broken the pass off, if anything.
	Err() error
	// Warnings lists what has limited the pass. Call it after Flush.
	Warnings() []wire.Warning
}
