package replay

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/judge"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/internal/schedule"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// pass is the [Runner] for a deployment.
type pass struct {
	remote    *Remote
	ctx       context.Context
	cancel    context.CancelCauseFunc
	sequencer *order.Sequencer
	paced     *schedule.Paced
	judge     *judge.Judge
	targets   []*send.Remote

	// skipped counts the outcomes by reason.
	skipped map[outcome.Reason]int
	// spared holds what the drops that were not sent name, as the target calls it.
	spared map[string]bool
}

// brokenOff is the cause of a pass's end when that is a failure, and not an interrupt.
type brokenOff struct{ error }

// NewPass begins a pass with sessions and connections of its own. Once ctx is done, nothing more is sent.
func (r *Remote) NewPass(ctx context.Context) Runner {
	options := &r.options
	p := &pass{remote: r, skipped: map[outcome.Reason]int{}, spared: map[string]bool{}}
	p.ctx, p.cancel = context.WithCancelCause(ctx)

	ordering := options.ordering(r.moment)
	ordering.Standalone = slices.ContainsFunc(r.topologies, func(t *deployment.Topology) bool { return t.Kind == deployment.Standalone })
	ordering.Reused = r.passes > 0 && options.AllowWrites
	p.sequencer = order.New(ordering)

	for _, topology := range r.topologies {
		p.targets = append(p.targets, send.NewRemote(p.ctx, topology, options.Settings, options.Tap))
	}
	player, verdicts := r.stages(p.targets)
	p.judge = verdicts
	if r.dump != nil {
		verdicts.UseDump(r.moment.Dump)
		for _, c := range r.dump.Collections {
			name := mongo.Namespace{DB: c.DB, Collection: c.Name}
			p.sequencer.Preload(name, c.Options)
			verdicts.Preload(name, c.Options, c.Indexes)
		}
	}
	for name, defined := range r.older {
		p.sequencer.Preload(name, defined)
		verdicts.Preload(name, defined, nil)
	}

	p.paced = schedule.NewPaced(p.ctx, p.breakOff, options.Settings, p.failure, player, verdicts)
	options.StartAt = time.Time{} // Later passes begin at once.
	r.pass = p
	r.passes++
	return p
}

// stages returns the player and the judge of a pass. A dry run has no targets, and plays nothing.
func (r *Remote) stages(targets []*send.Remote) (send.Performer, *judge.Judge) {
	options := &r.options
	matcher := match.New(options.Ignore, options.MapDB)
	var first send.Target = send.Nowhere{}
	if len(targets) > 0 {
		first = targets[0]
	}
	player, verdicts := send.NewPlayer(first, matcher, options.ConnectionOrder), judge.New(matcher, nil)
	switch {
	case len(targets) == 2:
		// Both deployments know the databases by their new names.
		matcher = match.New(options.Ignore, nil)
		r.pairJudge = cmp.Or(r.pairJudge, judge.NewForPair(matcher, options.MapDB))
		second := send.NewPlayer(targets[1], matcher.Thorough(), options.ConnectionOrder)
		return &send.Pair{First: player, Second: second, Patience: schedule.EventPatience}, r.pairJudge
	case options.Answers && r.passes == 0 && !options.DryRun:
		disorder := judge.Disorder{Races: options.AllowWrites}
		if options.AllowWrites && (options.Shards > 1 || options.ConnectionOrder) {
			disorder.Unordered = options.Survey.mayWrite
		}
		verdicts.KeepAnswers(disorder)
		return send.NewDigester(player), verdicts
	}
	return player, verdicts
}

func (p *pass) failure() (err error) {
	for _, target := range p.targets {
		err = cmp.Or(err, target.Err())
	}
	return err
}

func (p *pass) breakOff(err error) { p.cancel(brokenOff{err}) }

func (p *pass) Err() error {
	broken, _ := errors.AsType[brokenOff](context.Cause(p.ctx))
	return broken.error
}

func (p *pass) Observe(event history.Event) {
	if p.remote.survey != nil {
		p.remote.survey.Observe(event)
	}
	p.sequencer.Observe(event)
}

func (p *pass) Outcomes() []outcome.Outcome {
	if r := p.remote; r.survey != nil {
		if err := r.survey.refuse(r.members); err != nil {
			p.breakOff(err)
		}
	}
	return p.count(p.paced.Add(p.sequencer.Steps()))
}

func (p *pass) Flush() []outcome.Outcome {
	r := p.remote
	if r.pass != p {
		return nil
	}
	p.sequencer.Flush()
	outcomes := p.Outcomes()
	last, aborts := p.paced.Finish()
	outcomes = append(outcomes, p.count(last)...)
	p.cancel(nil)
	for _, target := range p.targets {
		if err := target.Close(aborts); err != nil {
			r.warn("replay-sessions-left", "the target keeps the replay's sessions and their cursors until they expire, since they could not be ended: %v", err)
		}
		r.failovers += target.Failovers()
	}
	if r.passes == 1 {
		p.warn()
	}
	r.pass = nil
	return outcomes
}

func (p *pass) count(outcomes []outcome.Outcome) []outcome.Outcome {
	for i := range outcomes {
		o := &outcomes[i]
		if o.Verdict == outcome.Skipped {
			p.skipped[o.Reason]++
		}
		if o.Reason == outcome.NeedsAllowDrop && len(p.spared) < order.MaxCollections {
			name := o.Op.Namespace()
			if n := len(o.Outputs); n > 0 {
				name = mongo.ParseNamespace(o.Outputs[n-1].Namespace)
			}
			p.spared[p.remote.onTarget(name)] = true
		}
	}
	return outcomes
}

func (p *pass) warn() {
	r := p.remote
	r.warnings = slices.Concat(r.warnings, p.sequencer.Warnings(), p.judge.Warnings())
	if n := p.skipped[outcome.NeedsAllowWrites]; n > 0 {
		r.warn("replay-writes-skipped", "writes not sent: %d; --allow-writes sends them", n)
	}
	if n := p.skipped[outcome.NeedsAllowDrop]; n > 0 {
		r.warn("replay-drops-skipped", "drops not sent: %d; --allow-drop with --allow-writes sends them, to %s", n, r.list(slices.Collect(maps.Keys(p.spared))))
	}
	if n := p.skipped[outcome.NeedsReplicaSet]; n > 0 {
		r.warn("replay-standalone", "requests in transactions or opening change streams not sent: %d; they need a replica set, which may have one member", n)
	}
	if n := int(p.paced.Late().Seconds()); n > 0 {
		r.warn("replay-started-late", "--start-at had passed %d s earlier, so the replay began at once", n)
	}
	if n := p.sequencer.Deployments(); n > 1 {
		r.warn("replay-several-deployments", "the capture holds %d unrelated deployments, and all went to the one target; select one with --port or --client", n)
	}
}
