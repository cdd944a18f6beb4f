package mongosleuth

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/feed"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
)

// CompareOptions adjust a comparison.
type CompareOptions struct {
	// AnalysisOptions apply to a side that is not a saved report. Their Config replaces that of Criteria.
	AnalysisOptions
	// Criteria say what counts as a regression. Nil stands for [compare.Defaults], which is also where to start from.
	Criteria *compare.Options
}

// Compare finds the regressions between two runs. Each is a capture, a server log,
// a saved JSON report, an archive, or a directory of captures and logs or of the reports of a replay's shards.
func Compare(ctx context.Context, before, after string, options CompareOptions) (*compare.Result, error) {
	criteria := *cmp.Or(options.Criteria, new(compare.Defaults()))
	criteria.Config = options.Config
	if _, err := finding.ParseSeverity(string(criteria.FailOn)); err != nil {
		return nil, fmt.Errorf("--fail-on: %w", err)
	}
	if deployment.IsURI(before) || deployment.IsURI(after) {
		return nil, errors.New("a URI cannot be compared: save a report with replay --target, and give that")
	}
	in, release, err := feed.WithDump(ctx, options.Input, options.Dump, before, after)
	if err != nil {
		return nil, withoutResult(ctx, err)
	}
	defer release()
	options.Input = in
	var sides []compare.Side
	for _, path := range []string{before, after} {
		reports, err := loadRun(ctx, path, options.AnalysisOptions)
		if ctx.Err() != nil {
			return nil, fmt.Errorf("%w: part of a run cannot be compared with a whole one", ErrInterrupted)
		}
		if err != nil {
			return nil, err
		}
		sides = append(sides, compare.Side{Name: path, Reports: reports})
	}
	return compare.Runs(sides[0], sides[1], criteria)
}

// loadRun reads the saved reports at path, or else analyzes what is there.
func loadRun(ctx context.Context, path string, options AnalysisOptions) (reports []*analyze.Report, err error) {
	if path == "-" && options.Stdin != nil {
		stdin := bufio.NewReader(options.Stdin)
		options.Stdin = stdin
		reports, err = savedReport(stdin)
	} else {
		reports, err = savedReports(path)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	case len(reports) == 0:
		report, err := Analyze(ctx, []string{path}, options)
		return []*analyze.Report{report}, err
	case options.Selection != nil && !options.Selection.All():
		return nil, fmt.Errorf("%s is a saved report, which --since, --until, --client, --port and --ns cannot narrow: give them to the command that saves it", path)
	}
	return reports, nil
}

// savedReports returns nothing for a path that holds some other input.
func savedReports(path string) ([]*analyze.Report, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if info.IsDir() {
		return reportsIn(path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	reports, err := savedReport(bufio.NewReader(file))
	if err == nil && len(reports) == 0 && !info.Mode().IsRegular() {
		return nil, errors.New("a capture that comes through a pipe must be given as - (standard input)")
	}
	return reports, err
}

func reportsIn(dir string) ([]*analyze.Report, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var all []*analyze.Report
	for _, entry := range slices.DeleteFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) != ".json" }) {
		reports, err := savedReports(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name(), err)
		}
		all = append(all, reports...)
	}
	return all, nil
}

func savedReport(r *bufio.Reader) ([]*analyze.Report, error) {
	head, err := r.Peek(r.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if !analyze.IsReport(head) {
		return nil, nil
	}
	report, err := analyze.ReadReport(r)
	return []*analyze.Report{report}, err
}
