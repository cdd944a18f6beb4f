package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/settings"
)

// Remote is a deployment to replay on, in one pass or several. Its methods are for one goroutine.
type Remote struct {
	options Options
	uri     *deployment.Deployment
	// topology is nil in a dry run.
	topology *deployment.Topology
	members  []deployment.Member
	// survey is made on the way, for an input that could not be read twice.
	survey *Survey
	dump   *dump.Dump

	pass     *pass
	passes   int
	warnings []wire.Warning
	// failovers counts the times that a connection lost its server.
	failovers int64
}

// NewRemote checks the options, and connects to nothing yet.
// MONGOSLEUTH_USER and MONGOSLEUTH_PASSWORD supply the credentials that the URI lacks.
func NewRemote(options Options) (*Remote, error) {
	parsed, err := deployment.Parse(options.Target)
	if err != nil {
		return nil, err
	}
	for from, to := range options.MapDB {
		if from == "" || to == "" || strings.ContainsAny(from+to, "/\\. \"$\x00") {
			return nil, fmt.Errorf("cannot map %q to %q: both must be names of databases", from, to)
		}
		if mongo.ReservedDatabase(from) || mongo.ReservedDatabase(to) {
			return nil, fmt.Errorf("cannot map %s to %s: admin, config and local are the server's own", from, to)
		}
	}
	options.Timeout = cmp.Or(options.Timeout, settings.DefaultTimeout)
	return &Remote{options: options, uri: parsed}, nil
}

// Describe names the deployment without credentials. Its version and topology are empty until it is connected.
func (r *Remote) Describe() (uri, version, topology string) {
	if r.topology == nil {
		return r.uri.Name(), "", ""
	}
	return r.uri.Name(), r.topology.Version, string(r.topology.Kind)
}

// Connect refuses a target that the survey so far shows to be a recorded server,
// and logs in. It lets a bad URI fail before a long survey has ended. Call [Remote.Close] afterwards.
func (r *Remote) Connect(ctx context.Context, survey *Survey) (err error) {
	if r.topology != nil {
		return nil
	}
	var named []deployment.Member
	for _, host := range r.uri.Hosts() {
		named = append(named, deployment.Member{Address: strings.ToLower(host)})
	}
	if err := r.guard(ctx, survey, named); err != nil || r.options.DryRun {
		return err
	}
	r.topology, err = r.uri.Connect(ctx)
	return err
}

// Start connects if that is yet to do, refuses a target that the whole survey
// shows to be a recorded server, and loads the dump. Without a survey, which may
// be nil, the replay stops when it finds the target in the capture.
func (r *Remote) Start(ctx context.Context, survey *Survey) (err error) {
	r.options.Survey = survey
	if survey == nil {
		survey = &Survey{}
		r.survey = survey
	}
	if err := survey.refuseMisspelt(r.options.MapDB); err != nil {
		return err
	}
	if r.options.Dump != "" {
		r.dump, err = dump.Open(r.options.Dump)
		if err != nil {
			return err
		}
		if r.options.DryRun {
			r.planLoad()
		}
	}
	if err := r.Connect(ctx, survey); err != nil || r.options.DryRun {
		return err
	}
	if err := r.guard(ctx, survey, r.topology.Members()); err != nil || r.dump == nil {
		return err
	}
	r.warnings = append(r.warnings, dumpWarnings(r.dump.Notes)...)
	return send.Load(ctx, r.topology, r.dump, r.options.Mapped)
}

func (r *Remote) guard(ctx context.Context, survey *Survey, members []deployment.Member) error {
	if r.options.AllowRecordedTarget {
		return nil
	}
	r.members = append(r.members, resolved(ctx, members)...)
	return survey.refuse(r.members)
}

// Warnings lists what limited the passes that have finished.
func (r *Remote) Warnings() []wire.Warning {
	warnings := r.warnings
	if n := r.failovers; n > 0 {
		warnings = append(warnings, wire.Warning{Code: "replay-failover", Message: fmt.Sprintf(
			"the target failed over or dropped connections, %d in all; requests that could not safely be sent again are unverifiable", n)})
	}
	return warnings
}

// Close stops any pass that is under way, and disconnects.
func (r *Remote) Close() {
	if r.pass != nil {
		r.pass.cancel(nil)
		r.pass.Flush()
	}
	if r.topology != nil {
		r.topology.Close()
	}
}

func (r *Remote) warn(code, format string, args ...any) {
	r.warnings = append(r.warnings, wire.Warning{Code: code, Message: fmt.Sprintf(format, args...)})
}

// planLoad says which collections the dump would make.
func (r *Remote) planLoad() {
	var names []string
	for _, c := range r.dump.Collections {
		if send.Loadable(c) {
			names = append(names, r.onTarget(mongo.Namespace{DB: c.DB, Collection: c.Name}))
		}
	}
	r.warn("dump", "the dump's %d collections would be loaded first: %s", len(names), r.list(names))
}

// onTarget is the target's name for a recorded namespace.
func (r *Remote) onTarget(recorded mongo.Namespace) string {
	recorded.DB = r.options.Mapped(recorded.DB)
	return recorded.String()
}

// list joins names in order. Only a dry run gives more than a few.
func (r *Remote) list(names []string) string {
	few := 5
	if r.options.DryRun {
		few = len(names)
	}
	slices.Sort(names)
	return cmp.Or(words.FirstFew(names, few), "none")
}
