package listing

import (
	"cmp"
	"context"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/feed"
	"github.com/mongosleuth/mongosleuth/history"
)

// surveyToRedact reads the whole input for the redactor of a capture. It returns nil for a pipe, which
// is not kept for that as it is for a listing, since nothing unredacted may reach the disk.
func (j Job) surveyToRedact(ctx context.Context) (*capture.Survey, error) {
	if !decode.Rereadable(j.Files...) {
		return nil, nil
	}
	return capture.NewSurvey(func(show func([]wire.Event)) error {
		_, err := feed.Read(ctx, j.Input, j.Files, decode.Options{}, func(events []wire.Event, _ func() decode.Summary) error {
			show(events)
			return nil
		})
		return cmp.Or(err, ctx.Err())
	})
}

// outline takes what a redacted capture shows in place of messages: a turn of TLS, or a trouble.
func (p *Picker) outline(event history.Event) {
	if p.carry == nil || !p.carry.outlines || p.filter.looksInside() || !p.filter.conn(event.Conn) || !p.filter.Selection.Time(event.At.Time) {
		return
	}
	switch {
	case event.Kind == history.Turned:
		p.hold(heldEvent{kind: wire.Turned, at: event.At, turn: event.Turn}, event.Conn)
	case event.Trouble.Client.IsValid():
		p.emit(Picked{Event: wire.Event{Kind: wire.Troubled, At: event.At, Trouble: event.Trouble}})
	case p.open[event.Conn.Wire()] != nil:
		p.hold(heldEvent{kind: wire.Troubled, at: event.At, trouble: event.Trouble}, p.open[event.Conn.Wire()])
	}
}
