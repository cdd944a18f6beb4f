package running

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/render"
)

// Baseline is the saved report that a run is compared with, or with Update replaces.
type Baseline struct {
	Path   string
	Update bool

	saved compare.Side
	to    output.Result
}

// open refuses a baseline that could not be used once the tests have run.
func (b *Baseline) open(console output.Console, criteria compare.Options) error {
	if b.Path == "" {
		return nil
	}
	if b.Update {
		b.to = output.Result{Console: console, Path: b.Path, RenderOptions: mongosleuth.RenderOptions{Format: render.JSON}}
		return errors.Join(b.to.Prepare(), b.checkReplaceable())
	}
	file, err := os.Open(b.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no baseline %s yet: make it with --update", b.Path)
	} else if err != nil {
		return fmt.Errorf("--baseline: %w", err)
	}
	defer file.Close()
	report, err := analyze.ReadReport(file)
	if err != nil {
		return fmt.Errorf("--baseline %s: %w", b.Path, err)
	}
	b.saved = side(b.Path, report)
	if _, err := compare.Runs(b.saved, b.saved, criteria); err != nil {
		return fmt.Errorf("--baseline %w", err)
	}
	return nil
}

// checkReplaceable lets a report pass even if it is damaged, as by a merge.
func (b *Baseline) checkReplaceable() error {
	if info, _ := os.Stat(b.Path); info == nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil
	}
	text, err := os.ReadFile(b.Path)
	if err == nil && !analyze.IsReport(text) {
		return fmt.Errorf("cannot write %s: it is not a baseline, so choose another name or remove it first", b.Path)
	}
	return err
}

func (b *Baseline) save(report *analyze.Report) error {
	if err := output.Render(&b.to, redact(report.Baseline())); err != nil {
		return err
	}
	b.to.Inform("wrote the baseline " + b.Path)
	return nil
}

func (b *Baseline) compare(report *analyze.Report, criteria compare.Options) (*compare.Result, error) {
	return compare.Runs(b.saved, side("this run", report), criteria)
}

// side redacts a report as a baseline is, so that a field name that is data reads the same on both sides.
func side(name string, report *analyze.Report) compare.Side {
	redacted := redact(report)
	// Shapes are matched by what either side knows of such names.
	redacted.Maps = report.Maps
	return compare.Side{Name: name, Reports: []*analyze.Report{redacted}}
}

func redact(report *analyze.Report) *analyze.Report {
	return captured.Redact(captured.NewStableRedactor(), report)
}
