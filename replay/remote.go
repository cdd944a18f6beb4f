package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
	"github.com/mongosleuth/mongosleuth/replay/internal/judge"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/settings"
)

// Remote is a deployment to replay on, or two to compare, in one pass or several. Its methods are for one goroutine.
type Remote struct {
	options Options
	// uris holds the target, and then any that it is compared with. topologies follows it, and is empty in a dry run.
	uris       []*deployment.Deployment
	topologies []*deployment.Topology
	members    []deployment.Member
	// survey is made on the way, for an input that could not be read twice.
	survey *Survey
	dump   *dump.Dump
	// moment stays zero where two deployments are compared, since the recorded replies then do not count.
	moment dumpMoment
	// older holds the options of the target's views, and of its collections that expire documents without an index, if there is no dump to give them.
	older map[mongo.Namespace]bsonx.Doc

	// pairJudge lasts for all passes, since what chance has made different on two deployments stays so.
	pairJudge *judge.Judge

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
	uris := []*deployment.Deployment{parsed}
	if options.Against != "" {
		if options.AllowWrites && (options.ConnectionOrder || options.Shards > 1) {
			return nil, errors.New("--against must send writes to both servers in one order, which --order connection and --shard do not keep: " +
				"leave them out, or --allow-writes")
		}
		second, err := deployment.Parse(options.Against)
		if err != nil {
			return nil, fmt.Errorf("--against: %w", err)
		}
		uris = append(uris, second)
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
	return &Remote{options: options, uris: uris}, nil
}

// Describe names the deployment without credentials. Its version and topology are empty until it is connected.
func (r *Remote) Describe() (uri, version, topology string) {
	return r.describe(0)
}

// DescribeAgainst is [Remote.Describe] for the deployment that the target is compared with, which there must be.
func (r *Remote) DescribeAgainst() (uri, version, topology string) { return r.describe(1) }

func (r *Remote) describe(i int) (uri, version, topology string) {
	if i >= len(r.topologies) {
		return r.uris[i].Name(), "", ""
	}
	return r.uris[i].Name(), r.topologies[i].Version, string(r.topologies[i].Kind)
}

// Connect refuses a target that the survey so far shows to be a recorded server,
// and logs in. It lets a bad URI fail before a long survey has ended. Call [Remote.Close] afterwards.
func (r *Remote) Connect(ctx context.Context, survey *Survey) error {
	if len(r.topologies) == len(r.uris) {
		return nil
	}
	var named [2][]deployment.Member
	for i, uri := range r.uris {
		for _, host := range uri.Hosts() {
			named[i] = append(named[i], deployment.Member{Address: strings.ToLower(host)})
		}
		if err := r.guard(ctx, survey, named[i]); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(named[1], func(m deployment.Member) bool { return slices.Contains(named[0], m) }) {
		return r.givenTwice()
	}
	if r.options.DryRun {
		return nil
	}
	for _, uri := range r.uris[len(r.topologies):] {
		topology, err := uri.Connect(ctx)
		if err != nil {
			return err
		}
		r.topologies = append(r.topologies, topology)
	}
	return nil
}

func (r *Remote) givenTwice() error {
	return fmt.Errorf("--target %s and --against %s are the same deployment, which would be compared with itself", r.uris[0].Name(), r.uris[1].Name())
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
	if opened := r.options.Start; opened != nil {
		var release func()
		if r.dump, release, err = opened.Applied(ctx); err != nil {
			return err
		}
		defer release()
		if r.options.Against == "" {
			if r.moment, err = momentOf(opened); err != nil {
				return err
			}
		}
		if r.options.DryRun {
			r.planLoad()
		}
	}
	if err := r.Connect(ctx, survey); err != nil || r.options.DryRun {
		return err
	}
	for _, topology := range r.topologies {
		if err := r.guard(ctx, survey, topology.Members()); err != nil {
			return err
		}
	}
	if len(r.topologies) == 2 && deployment.Same(ctx, r.topologies[0], r.topologies[1]) {
		return r.givenTwice()
	}
	if r.dump == nil {
		if !r.options.ConnectionOrder {
			r.older, err = send.Definitions(ctx, r.topologies[0], maps.Keys(survey.databases), r.options.Mapped)
		}
		return err
	}
	r.warnings = append(r.warnings, dumpWarnings(r.dump.Notes)...)
	return send.Load(ctx, r.topologies, r.dump, r.options.Mapped)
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
	for _, topology := range r.topologies {
		topology.Close()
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
	r.warn("dump", "%s of the dump would be loaded first: %s", words.Counted(len(names), "collection"), r.list(names))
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
