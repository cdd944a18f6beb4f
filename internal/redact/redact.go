package redact

import (
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
)

// maxCursors bounds the open cursors whose kind of results is remembered.
const maxCursors = 50_000

// Redactor redacts the messages of one capture, under a key that is never shown. It is not safe for concurrent use.
type Redactor struct {
	level wire.Redaction
	key   *key
	known *Knowledge
	// start is the time of the first message.
	start   time.Time
	parser  wire.Parser
	cursors *bounded.Recent[int64, *place]
	hosts   addresses
}

// New returns a Redactor with a fresh key. The level is [wire.ValuesRedacted] or [wire.NamesRedacted].
func New(level wire.Redaction) *Redactor {
	return &Redactor{level: level, key: newKey(), known: newKnowledge(), cursors: bounded.NewRecent[int64, *place](maxCursors)}
}

// Level says what is replaced.
func (r *Redactor) Level() wire.Redaction { return r.level }

func (r *Redactor) hidesNames() bool { return r.level == wire.NamesRedacted }
