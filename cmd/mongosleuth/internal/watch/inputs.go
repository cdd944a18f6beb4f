package watch

import (
	"cmp"
	"context"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/feed"
	"github.com/mongosleuth/mongosleuth/internal/pipe"
)

// Follow watches pipes, growing files and directories until they end, ctx ends
// or changes cannot be printed. It writes the last report and returns it.
func Follow(ctx context.Context, files []string, options Options) (*analyze.Report, error) {
	in, release, err := feed.WithDump(ctx, options.Analysis.Input, options.Analysis.Dump, files...)
	if err != nil {
		return nil, err
	}
	defer release()
	in.Progress = nil
	options.Names, options.Files, options.Analysis.Input = files, files, in
	w, err := Start(options)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	mode := decode.Options{Follow: true, Logs: true}
	read, err := feed.Read(ctx, in, files, mode, func(events []wire.Event, read func() decode.Summary) error {
		w.Feed(events, read())
		return w.PrintError()
	})
	if err == nil {
		feed.Warn(in, read.Warnings)
	} else if w.PrintError() == nil {
		return nil, err
	}
	w.Feed(nil, read)
	report, err := w.Finish()
	return report, cmp.Or(err, pipe.UnlessClosed(w.PrintError()))
}

// Tap returns a tap whose packets are fed to the Watcher. drain returns once
// all that was flushed has been fed, and must be called once.
func (w *Watcher) Tap(ports []uint16) (tap capture.Tap, drain func() error, err error) {
	reader, live, err := decode.OpenLive(decode.Options{KeyLog: w.options.Analysis.KeyLog, Ports: ports})
	if err != nil {
		return nil, nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() {
		err := reader.Each(ctx, func(events []wire.Event) error {
			w.Feed(events, reader.Summary())
			return nil
		})
		w.Feed(nil, reader.Summary())
		done <- cmp.Or(err, reader.Close())
	}()
	return live, func() error {
		stop()
		return <-done
	}, nil
}
