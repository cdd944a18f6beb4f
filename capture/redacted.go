package capture

import (
	"errors"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/redact"
)

var errNotRedacted = errors.New("a packet cannot be written to a redacted capture as it is")

var redactionComments = map[wire.Redaction]string{
	wire.ValuesRedacted: "Redacted: values are pseudonyms. TCP is synthetic.",
	wire.NamesRedacted:  "Redacted: values, names and addresses are pseudonyms. TCP is synthetic.",
}

// Redacts reports whether w writes a redacted capture.
func (w *Writer) Redacts() bool { return w.redactor != nil }

// RedactConn returns what the messages of one connection must pass through before a [Flow] sends them, if w redacts.
func (w *Writer) RedactConn() func(at time.Time, from wire.Side, message []byte) ([]byte, error) {
	return w.redactor.Conn().Message
}

// Survey is what a whole input shows of the field names that are data, and of the dates that TTL indexes read.
type Survey struct{ known *redact.Knowledge }

// NewSurvey calls read twice, to be shown the events of an input.
func NewSurvey(read func(show func([]wire.Event)) error) (*Survey, error) {
	known, err := redact.Survey(read)
	if err != nil {
		return nil, err
	}
	return &Survey{known}, nil
}

// Know gives a Writer that redacts the survey of its input, before the first message. It then need not hide every nested name.
func (w *Writer) Know(s *Survey) { w.redactor.Know(s.known) }

// Inherit marks the flows that begin from now on as redacted to a level, since their messages already are.
func (w *Writer) Inherit(level wire.Redaction) { w.inherited = level }

func (w *Writer) redaction() wire.Redaction {
	if w.redactor == nil {
		return w.inherited
	}
	return max(w.inherited, w.redactor.Level())
}
