package feed

import (
	"context"

	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
)

// Owners reads the files once to learn whose the connections are that began before them, since a name may come to light
// only at the end. It returns nil unless the selection names an application and the files can be read again, in the same mode.
func Owners(ctx context.Context, in Input, files []string, mode decode.Options) (*history.Owners, error) {
	if in.Selection == nil || !in.Selection.NamesApplication() || !decode.Rereadable(files...) {
		return nil, nil
	}
	owners := new(history.Owners)
	h := history.New(owners.Observe)
	_, err := Read(ctx, in, files, mode, func(events []wire.Event, _ func() decode.Summary) error {
		h.Feed(events)
		return nil
	})
	return owners, err
}

// Know gives the analysis the result of [Owners], before its first event.
func (a *Analysis) Know(owners *history.Owners) { a.history.Know(owners) }
