package recording

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/feed"
	"github.com/mongosleuth/mongosleuth/internal/spill"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Around records through the proxy while work runs, and then analyzes the recording. An analysis beside the
// traffic would slow it, and make the proxy drop what replay cannot keep up with. work is given a URI with
// the upstream's credentials and any other database, and a count of the open connections.
func (j *Job) Around(
	ctx context.Context, options mongosleuth.AnalysisOptions, database string, work func(uri string, clients func() int64) error,
) (*analyze.Report, error) {
	in, release, err := feed.WithDump(ctx, options.Input, options.Dump)
	if err != nil {
		return nil, err
	}
	defer release()
	options.Input = in
	if err := checkAnalysis(options); err != nil {
		return nil, err
	}
	source, err := j.openProxy()
	if err != nil {
		return nil, err
	}
	defer source.close()
	j.source = source
	tape, err := j.newTape()
	if err != nil {
		return nil, err
	}
	defer tape.remove()

	// The proxy outlasts an interruption, since work may need the database to clean up.
	relaying, stop := context.WithCancel(context.WithoutCancel(ctx))
	recorded := make(chan error)
	go func() { recorded <- j.record(relaying, tape.writer) }()
	failure := work(source.proxy.SecretURI(database), source.proxy.Clients)
	stop()
	if err := errors.Join(failure, <-recorded); err != nil {
		return nil, err
	}
	if stats := source.proxy.Stats(); stats.Dropped+stats.Malformed > 0 {
		return nil, fmt.Errorf("the recording lacks %s", words.Counted(stats.Dropped+stats.Malformed, "message"))
	}
	return tape.analyze(ctx, options)
}

// checkAnalysis refuses a configuration or a dump that the analysis would refuse.
func checkAnalysis(options mongosleuth.AnalysisOptions) error {
	options.NoReplay = true
	analysis, err := feed.NewAnalysis(nil, options)
	if err == nil {
		analysis.Close()
	}
	return err
}

// tape is a recording that can be read again: the file of -w, or a temporary one if that is none or a pipe.
type tape struct {
	writer *capture.Writer
	// path is "-" for the temporary file, which spool writes.
	path      string
	temporary *os.File
	spool     *capture.Writer
	remove    func()
}

func (j *Job) newTape() (_ *tape, err error) {
	t := &tape{path: j.Capture.Path, remove: func() {}}
	if t.path != "" {
		t.writer, err = j.Capture.Create(j.Console)
		if info, statErr := os.Stat(t.path); err != nil || statErr == nil && info.Mode().IsRegular() {
			return t, err
		}
	}
	t.temporary, t.remove, err = spill.Create()
	if err != nil {
		return nil, err
	}
	t.path, t.spool = "-", capture.NewWriter(t.temporary)
	if t.writer != nil {
		t.writer.Tee(t.spool)
	}
	t.writer = cmp.Or(t.writer, t.spool)
	return t, nil
}

func (t *tape) analyze(ctx context.Context, options mongosleuth.AnalysisOptions) (*analyze.Report, error) {
	if t.spool == nil {
		return mongosleuth.Analyze(ctx, []string{t.path}, options)
	}
	written := t.spool.Stats()
	if written.Err != nil {
		return nil, fmt.Errorf("the recording is incomplete: %w", written.Err)
	}
	options.Stdin = io.NewSectionReader(t.temporary, 0, written.Bytes)
	report, err := mongosleuth.Analyze(ctx, []string{t.path}, options)
	if err == nil {
		report.Capture.Files = []string{liveTraffic}
	}
	return report, err
}
