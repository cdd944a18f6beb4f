package replay

import (
	"net/netip"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/replay/settings"
)

// Runner is one pass over a history. Its methods are for the goroutine that feeds the history.
type Runner interface {
	// Observe takes the next event.
	Observe(history.Event)
	// Outcomes follows each batch of events. It returns outcomes that are finished, and waits if the input is far ahead.
	// The list is good until the next call of Outcomes or Flush.
	Outcomes() []outcome.Outcome
	// Flush ends the pass and returns its last outcomes.
	Flush() []outcome.Outcome
	// Err is what has broken the pass off, if anything.
	Err() error
}

// Options configure a replay.
type Options struct {
	settings.Settings
	// Start is the dump that the settings name, or nil.
	Start *dump.Dump
	// Wants, if set, says which requests get an outcome. A deployment is sent only those. The bundled server runs the
	// others too, to keep its data right. A commit or a cursor's command has the namespace of its transaction or cursor.
	Wants func(conn *history.Conn, at time.Time, db, collection string) bool
	// Trace lists values of _id. The bundled server sets [outcome.Outcome.Hit] for the documents that have them.
	Trace []bsoncore.Value
	// Answers gives the outcomes of the first pass an [outcome.Answer], unless two deployments are compared.
	Answers bool
	// Survey, if set, lets the applications behind one address go to different shards.
	Survey *Survey
	// Tap, if set, is called for each connection to the target, perhaps from several goroutines.
	Tap func(client, server netip.AddrPort) Tape
}

// Tape receives the traffic of one connection.
type Tape = send.Tape

func (o *Options) ordering(dump dumpMoment) order.Options {
	return order.Options{Settings: o.Settings, Wants: o.Wants, Named: o.Survey.named, DumpEnd: dump.end}
}
