package mongosleuth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/capture/record"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/feed"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/internal/pipe"
	"github.com/mongosleuth/mongosleuth/replay"
	"github.com/mongosleuth/mongosleuth/replay/settings"
)

// ReplayOptions adjust a replay. The zero value replays once on the bundled server.
type ReplayOptions struct {
	Input
	settings.Settings
	// Repeat is the number of passes over the input, if more than one.
	Repeat int
	// NoAnswers leaves out the digests by which saved reports are compared, and spares the time to make them.
	NoAnswers bool
	// Record, if set, creates the capture that the replayed traffic is saved in. Replay closes it.
	Record func() (*capture.Writer, error)
}

// Replay sends the requests of captures again, and compares each reply with the recorded one.
// With Against, it sends them to two deployments, and compares their replies with each other.
func Replay(ctx context.Context, files []string, options ReplayOptions) (*analyze.Report, error) {
	options.Input, options.Repeat = forJob(options.Input), max(1, options.Repeat)
	options.Shard, options.Shards = cmp.Or(options.Shard, 1), cmp.Or(options.Shards, 1)
	switch {
	case slices.ContainsFunc(files, deployment.IsURI):
		return nil, errors.New("a URI goes after --target; the arguments are captures")
	case options.Against != "" && !options.Remote():
		return nil, errors.New("--against names the second of two servers: give the first with --target")
	case options.SaveStart != "" && (options.Remote() || options.Dump != "" || options.DryRun):
		return nil, errors.New("--save-start saves what the bundled server learns from a capture without a dump: leave out --target, --dump and --dry-run")
	case options.Repeat > 1 && !decode.Rereadable(files...):
		return nil, errors.New("--repeat needs files: a pipe can be read only once")
	case options.Speed < 0 || options.MaxMemory < 0 || options.Timeout < 0:
		return nil, errors.New("the speed, the memory limit and the timeout cannot be negative")
	case options.Shard < 1 || options.Shard > options.Shards:
		return nil, fmt.Errorf("there is no shard %d of %d", options.Shard, options.Shards)
	}
	in, release, err := feed.WithDump(ctx, options.Input, options.Dump, files...)
	if err != nil {
		return nil, withoutResult(ctx, err)
	}
	defer release()
	options.Input = in
	j := &replayJob{ReplayOptions: options, files: files, run: analyze.ReplayRun{
		Target: "bundled server", DryRun: options.DryRun, Shard: options.Shard, Shards: options.Shards,
	}}
	play := j.onBundled
	if options.Remote() {
		play = j.onDeployment
	}
	err = j.recorded(ctx, play)
	if err != nil && j.reporter.Empty() {
		return nil, withoutResult(ctx, err)
	}
	err = cmp.Or(err, interruption(ctx))
	j.run.Unfinished = err != nil
	warnings := slices.Concat(j.read.Warnings, j.warnings)
	if ctx.Err() != nil && !slices.ContainsFunc(warnings, func(w wire.Warning) bool { return w.Code == "interrupted" }) {
		warnings = append(warnings, wire.Warning{Code: "interrupted", Message: "the replay was interrupted, so this is a part of it"})
	}
	feed.Warn(j.Input, warnings)
	return j.reporter.Report(feed.CaptureOf(files, j.read), warnings, j.run), err
}

type replayJob struct {
	ReplayOptions
	files    []string
	reporter analyze.ReplayReporter
	run      analyze.ReplayRun
	// read describes the input as the first pass saw it.
	read     decode.Summary
	warnings []wire.Warning
}

// recorded calls play with the options of the replay, and saves the traffic if asked to.
func (j *replayJob) recorded(ctx context.Context, play func(context.Context, replay.Options) error) error {
	options := replay.Options{Settings: j.Settings, Start: feed.DumpOf(j.Input), Answers: !j.NoAnswers}
	if chosen := j.Selection; !chosen.All() {
		options.Wants = func(conn *history.Conn, at time.Time, db, collection string) bool {
			return chosen.Time(at) && chosen.Conn(conn.Wire().Client, conn.Wire().Server, conn.Client().Application()) && chosen.Namespace(db, collection)
		}
	}
	if j.Record == nil {
		return play(ctx, options)
	}
	w, err := j.Record()
	if err != nil {
		return err
	}
	recorder := record.Start(w)
	options.Tap = func(client, server netip.AddrPort) replay.Tape { return recorder.Open(client, server) }
	err = play(ctx, options)
	stats, closeErr := recorder.Close()
	if stats.Dropped > 0 {
		j.warnings = append(j.warnings, wire.Warning{Code: "replay-capture-incomplete", Message: fmt.Sprintf(
			"%d messages are missing from the saved capture, which could not be written fast enough", stats.Dropped)})
	}
	if err == nil && pipe.UnlessClosed(closeErr) != nil {
		return fmt.Errorf("cannot write the capture: %w", closeErr)
	}
	return err
}

func (j *replayJob) onBundled(ctx context.Context, options replay.Options) (err error) {
	if j.Shards > 1 {
		options.Survey, err = j.survey(ctx, nil)
	}
	for err == nil && j.morePasses(ctx) {
		var bundled *replay.Bundled
		bundled, err = replay.NewBundled(options)
		if err != nil {
			return err
		}
		err = j.pass(ctx, bundled)
		if j.run.Passes == 1 {
			j.warnings, options.Answers, options.SaveStart = bundled.Warnings(), false, ""
		}
	}
	return err
}

func (j *replayJob) onDeployment(ctx context.Context, options replay.Options) error {
	remote, err := replay.NewRemote(options)
	if err != nil {
		return err
	}
	defer remote.Close()
	survey, err := j.survey(ctx, remote)
	if err != nil {
		return err
	}
	if err := remote.Start(ctx, survey); err != nil {
		return err
	}
	began := time.Now()
	for err == nil && j.morePasses(ctx) {
		err = j.pass(ctx, remote.NewPass(ctx))
	}
	run := &j.run
	run.Target, run.Version, run.Topology = remote.Describe()
	if j.Against != "" {
		run.Against = new(analyze.ReplayPeer)
		run.Against.Target, run.Against.Version, run.Against.Topology = remote.DescribeAgainst()
	}
	run.Speed, run.Order, run.MapDB = j.Speed, "recorded", j.MapDB
	if j.ConnectionOrder {
		run.Order = "connection"
	}
	if !j.DryRun {
		run.Seconds = time.Since(began).Seconds()
	}
	j.warnings = remote.Warnings()
	return err
}

// earlyEvents is how far a survey reads before the target is tried.
const earlyEvents = 100_000

// survey reads the files once before anything is sent, and on the way connects
// to remote, if that is set. It returns nil for an input that cannot be read twice.
func (j *replayJob) survey(ctx context.Context, remote *replay.Remote) (*replay.Survey, error) {
	needed := j.Shards > 1 || remote != nil && !j.ConnectionOrder || j.ConnectionOrder && j.AllowWrites || !j.AllowRecordedTarget || j.Dump != "" || len(j.MapDB) > 0
	if !needed || !decode.Rereadable(j.files...) {
		return nil, nil
	}
	var survey replay.Survey
	h, seen := history.New(survey.Observe), 0
	_, err := feed.Read(ctx, j.Input, j.files, decode.Options{}, func(events []wire.Event, _ func() decode.Summary) error {
		h.Feed(events)
		seen += len(events)
		if remote != nil && seen >= earlyEvents && !j.DryRun {
			return remote.Connect(ctx, &survey)
		}
		return nil
	})
	return &survey, cmp.Or(err, ctx.Err())
}

func (j *replayJob) morePasses(ctx context.Context) bool {
	return j.run.Passes < j.Repeat && ctx.Err() == nil
}

// pass feeds the input to a runner.
func (j *replayJob) pass(ctx context.Context, runner replay.Runner) error {
	h := history.New(runner.Observe)
	j.run.Passes++
	read, err := feed.Read(ctx, j.Input, j.files, decode.Options{Prepare: history.Prepare}, func(events []wire.Event, _ func() decode.Summary) error {
		h.Feed(events)
		j.reporter.Feed(runner.Outcomes())
		return runner.Err()
	})
	j.reporter.Feed(runner.Flush())
	if j.run.Passes == 1 {
		j.read = read
	}
	return cmp.Or(err, runner.Err())
}
