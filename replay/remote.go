package replay

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// DefaultTimeout is how much longer than the recorded server a deployment may take to reply.
const DefaultTimeout = time.Minute

// RemoteOptions configures a replay on a deployment. The zero value sends only
// reads, as fast as it can, in an order that gives repeatable results.
type RemoteOptions struct {
	Options

	// Speed is the multiple of the recorded pace. Zero is as fast as possible.
	Speed float64
	// StartAt is when the first request is due. By default, and once it is past, that is at once.
	StartAt time.Time
	// ConnectionOrder keeps only the order within each connection and session.
	// Otherwise a request waits for all that had finished before it began.
	ConnectionOrder bool
	// Timeout replaces [DefaultTimeout].
	Timeout time.Duration

	// AllowWrites sends writes, and AllowDrop with it sends drops as well,
	// and the writes that replace a collection or have the server trim one.
	AllowWrites, AllowDrop bool
	// AllowRecordedTarget accepts a target that is one of the capture's own servers.
	AllowRecordedTarget bool
	// MapDB gives recorded databases other names on the target.
	MapDB map[string]string
}

// Remote replays on a deployment, with one connection for each recorded one.
// Its methods are for one goroutine.
type Remote struct {
	options RemoteOptions
	uri     *deployment.Deployment
	// target is nil in a dry run.
	target  *deployment.Topology
	members []deployment.Member
	// survey is made on the way, for an input that could not be read twice.
	survey *Survey
	dump   *dump.Dump

	pass     *pass
	passes   int
	warnings []wire.Warning
	clock    clusterClock
	// failovers counts the times that a connection lost its server.
	failovers atomic.Int64
}

// Target describes a deployment, without credentials.
type Target struct {
	URI string
	// Version and Topology are empty until it is connected.
	Version, Topology string
}

// NewRemote checks a URI and the options, and connects to nothing yet.
// MONGOSLEUTH_USER and MONGOSLEUTH_PASSWORD supply the credentials that the URI lacks.
func NewRemote(uri string, options RemoteOptions) (*Remote, error) {
	parsed, err := deployment.Parse(uri)
	if err != nil {
		return nil, err
	}
	for from, to := range options.MapDB {
		if from == "" || to == "" || strings.ContainsAny(from+to, "/\\. \"$\x00") {
			return nil, fmt.Errorf("cannot map %q to %q: both must be names of databases", from, to)
		}
		if ownDatabase(from) || ownDatabase(to) {
			return nil, fmt.Errorf("cannot map %s to %s: admin, config and local are the server's own", from, to)
		}
	}
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	return &Remote{options: options, uri: parsed}, nil
}

func ownDatabase(name string) bool { return name == "admin" || name == "config" || name == "local" }

// Target describes where the replay goes.
func (r *Remote) Target() Target {
	if r.target == nil {
		return Target{URI: r.uri.Name()}
	}
	return Target{r.uri.Name(), r.target.Version, string(r.target.Kind)}
}

// Connect refuses a target that the survey so far shows to be a recorded server,
// and logs in. It lets a bad URI fail before a long survey has ended. Call [Remote.Close] afterwards.
func (r *Remote) Connect(ctx context.Context, survey *Survey) (err error) {
	if r.target != nil {
		return nil
	}
	var named []deployment.Member
	for _, host := range r.uri.Hosts() {
		named = append(named, deployment.Member{Address: strings.ToLower(host)})
	}
	if err := r.guard(ctx, survey, named); err != nil || r.options.DryRun {
		return err
	}
	r.target, err = r.uri.Connect(ctx)
	return err
}

// Start connects if that is yet to do, refuses a target that the whole survey
// shows to be a recorded server, and loads the dump. Without a survey, which may
// be nil, the replay stops when it meets the target in the capture.
func (r *Remote) Start(ctx context.Context, survey *Survey) (err error) {
	if r.options.Selection.Survey = survey; survey == nil {
		survey = &Survey{}
		r.survey = survey
	}
	if err := survey.refuseMisspelt(r.options.MapDB); err != nil {
		return err
	}
	if r.options.Dump != "" {
		if r.dump, err = dump.Open(r.options.Dump); err != nil {
			return err
		}
		if r.options.DryRun {
			r.warnings = append(r.warnings, r.planLoad())
		}
	}
	if err := r.Connect(ctx, survey); err != nil || r.options.DryRun {
		return err
	}
	if err := r.guard(ctx, survey, r.target.Members()); err != nil || r.dump == nil {
		return err
	}
	return r.load(ctx)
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
	if n := r.failovers.Load(); n > 0 {
		warnings = append(warnings, wire.Warning{Code: "replay-failover", Message: fmt.Sprintf(
			"the target failed over or dropped connections, %d in all; requests that could not safely be sent again are unverifiable", n)})
	}
	return warnings
}

// Close stops any pass that is under way, and disconnects.
func (r *Remote) Close() {
	if r.pass != nil {
		r.pass.stop()
		r.pass.Flush()
	}
	if r.target != nil {
		r.target.Close()
	}
}

func (r *Remote) standalone() bool { return r.target != nil && r.target.Kind == deployment.Standalone }

// withhold returns the reason why an op must not go to the deployment, or "".
func (r *Remote) withhold(o *op) outcome.Reason {
	switch {
	case o.kind == kindUnknown:
		return outcome.OtherVendor
	case !o.allowed:
		return outcome.NotAllowed
	case o.destroys && !r.options.AllowDrop:
		return outcome.NeedsAllowDrop
	case o.kind != kindEndTransaction && o.writes() && !r.options.AllowWrites:
		return outcome.NeedsAllowWrites
	case r.standalone() && (o.txn != nil || streamOptions(o.request) != nil):
		return outcome.NeedsReplicaSet
	case r.standalone() && o.retryable && o.txnNumber == o.session.lastWrite:
		return outcome.RepeatedWrite
	}
	return outcome.None
}
