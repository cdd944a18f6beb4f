package restore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/internal/packed"
)

// role is which side an input stands on.
type role int

const (
	expectedRole role = iota
	actualRole
	// auditedRole is that of an actual side with no expected one.
	auditedRole
)

func open(ctx context.Context, input string, chosen scope, as role, options Options) (*source, error) {
	if deployment.IsURI(input) {
		return openDeployment(ctx, input, chosen, as, options)
	}
	if input == "-" && options.Stdin != nil {
		head, whole, err := packed.Peek(ctx, options.Stdin)
		if err != nil {
			return nil, err
		}
		if options.Stdin = whole; !dump.MayBegin(head) { // A capture is read as it comes, and may have no end.
			return openCapture(input, whole, chosen, as, options)
		}
	}
	from, release, err := packed.Keep(ctx, input, options.Stdin)
	if err != nil {
		return nil, err
	}
	s, err := openStored(ctx, from, input, chosen, as, options)
	if err != nil {
		release()
		return nil, err
	}
	closeSource := s.close
	s.close = func() {
		closeSource()
		release()
	}
	return s, nil
}

func openStored(ctx context.Context, from fs.FS, input string, chosen scope, as role, options Options) (*source, error) {
	d, err := dump.OpenIn(ctx, from, input)
	if err == nil {
		return fromDump(ctx, input, d, chosen)
	}
	if !errors.Is(err, dump.ErrNoDump) {
		return nil, err
	}
	var piped io.Reader
	if packed.IsPipe(input) {
		piped, _ = from.Open(input) // It has just been read.
	}
	s, captureErr := openCapture(input, piped, chosen, as, options)
	if captureErr != nil {
		return nil, errors.Join(err, captureErr)
	}
	return s, nil
}

// openCapture reads piped, unless that is nil.
func openCapture(input string, piped io.Reader, chosen scope, as role, options Options) (*source, error) {
	path := input
	if piped != nil {
		path = "-"
	}
	report, err := options.Analyze(path, piped)
	if err != nil {
		return nil, err
	}
	if err := report.Whole(); err != nil {
		return nil, fmt.Errorf("%s: %w", input, err)
	}
	if options.maps != nil {
		captured.AddMaps(options.maps, report.Maps)
	}
	return fromCapture(input, report, chosen, as), nil
}

func fromDump(ctx context.Context, path string, opened *dump.Dump, chosen scope) (*source, error) {
	d, err := opened.Restore(ctx)
	if err != nil {
		opened.Close()
		return nil, err
	}
	st := &state{now: time.Now(), collections: map[string]*collection{}, accounts: accounts{}, untyped: opened.Format == dump.PoppyDB}
	s := &source{Side: Side{path, string(opened.Format)}, states: []*state{st}, notes: d.Notes, dump: d}
	s.close = func() {
		d.Close()
		opened.Close()
	}
	if d.Applied > 0 {
		s.notes = append(s.notes, fmt.Sprintf("Its oplog was applied, as by mongorestore --oplogReplay. Writes and commands in it: %d.", d.Applied))
	}
	for _, c := range d.Collections {
		if chosen.accounts(c.DB, c.Name) {
			st.accounts[c.Name] = map[string]account{}
		}
		if !chosen.collection(c.DB, c.Name) {
			continue
		}
		coll := &collection{db: c.DB, name: c.Name, options: c.Options, indexes: secondaryIndexes(c.Indexes), allIndexes: c.Described, undescribed: !c.Described}
		if c.Described && c.Options == nil {
			coll.options = bsonx.Empty
		}
		st.collections[coll.namespace()] = coll
	}
	st.survey = func(ctx context.Context, s *survey) error {
		err := d.Documents(ctx, func(c *dump.Collection, doc bsonx.Doc) error { return st.visitDumped(s, c, doc) })
		for _, t := range s.tallies {
			t.done = err == nil
		}
		return err
	}
	return s, nil
}

func (st *state) visitDumped(s *survey, c *dump.Collection, doc bsonx.Doc) error {
	if c.DB == "admin" && st.accounts[c.Name] != nil {
		st.accounts.add(c.Name, doc)
	}
	t := s.tallies[c.Namespace()]
	if t == nil {
		return nil
	}
	if c.Type == dump.TimeSeries {
		return s.visitBucket(t, doc)
	}
	return s.visit(t, doc)
}

// fromCapture takes as expected the indexes that the traffic declared or listed
// and never dropped, and as actual those that it last listed.
func fromCapture(path string, report *analyze.Report, chosen scope, as role) *source {
	st := &state{now: report.Capture.End, collections: map[string]*collection{}, partial: true, untyped: true}
	for _, c := range report.Collections {
		db, name, _ := strings.Cut(c.Namespace, ".")
		if name == "" || !chosen.collection(db, name) {
			continue
		}
		shown := c.Observed
		if as == expectedRole {
			shown = c.Expected
		}
		coll := &collection{db: db, name: name, allIndexes: shown.IndexesComplete}
		var specs []bsonx.Doc
		for _, ix := range shown.Indexes {
			specs = append(specs, ix.Definition)
		}
		coll.indexes = secondaryIndexes(specs)
		if c.Observed.Overdue != nil {
			coll.overdueSeen = &c.Observed.Overdue.Value
		}
		if as != expectedRole || len(coll.indexes) > 0 {
			st.collections[c.Namespace] = coll
		}
	}
	return &source{Side: Side{path, "capture"}, states: []*state{st}, close: func() {}, notes: []string{
		"A capture is judged only by what its traffic shows: the indexes that clients created or listed, and the overdue documents " +
			"that they read. Collection options, counts and content are not judged.",
	}}
}
