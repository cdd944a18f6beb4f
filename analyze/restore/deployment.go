package restore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// catchUpTime is how long a secondary gets to apply what the others already have.
const catchUpTime = 10 * time.Second

// node is one server, asked directly.
type node struct {
	address string
	client  *driver.Client
	hello   mongo.Hello
	// ahead is how far its clock is ahead of ours, at most.
	ahead time.Duration
	err   error
	// limit is the time that its documents may take, and spent what they have taken.
	limit, spent time.Duration
}

func openDeployment(ctx context.Context, uri string, chosen scope, as role, options Options) (*source, error) {
	d, err := deployment.Parse(uri)
	if err != nil {
		return nil, err
	}
	nodes, states, err := discover(ctx, d)
	s := &source{Side: Side{d.Name(), "deployment"}, close: func() { disconnect(nodes) }}
	var shares map[string]share
	if err == nil && as == actualRole {
		shares, err = nodes[0].shares(ctx, chosen.expected)
	}
	if err != nil {
		s.close()
		return nil, fmt.Errorf("%s: %w", d.Name(), d.Scrub(err))
	}
	if as != expectedRole {
		s.notes = deploymentNotes(nodes[0], states, as, options)
	}
	newest := slices.MaxFunc(nodes, func(a, b *node) int { return cmp.Compare(a.hello.LastWrite.Stamp, b.hello.LastWrite.Stamp) }).hello.LastWrite.Stamp
	for _, n := range nodes {
		st := &state{member: Member{Address: n.address, State: n.state(states[n.address])}, now: time.Now().Add(n.ahead), ahead: n.ahead, shares: shares}
		switch {
		case n.err != nil:
			st.fault, st.refusal = "is "+st.member.State+" and could not be asked.", d.Scrub(n.err).Error()
		case n.hello.Role == mongo.Arbiter:
		case !n.hello.Role.Writable() && n.hello.Role != mongo.Secondary:
			st.fault = "is in " + st.member.State + ": it serves no reads and cannot take over. Its log says why."
		default:
			st.lagging = !n.catchUp(ctx, newest)
			if err := n.describe(ctx, st, chosen, as, options); err != nil {
				s.close()
				return nil, fmt.Errorf("%s: %w", n.address, d.Scrub(err))
			}
		}
		s.states = append(s.states, st)
		if as == expectedRole {
			break
		}
	}
	if d.Options().Auth == nil && len(s.states[0].hidden) > 0 {
		s.close()
		return nil, fmt.Errorf("%s: not authorised without a login: put one with the role read in the URI, or in %s and %s",
			d.Name(), deployment.UserVariable, deployment.PasswordVariable)
	}
	return s, nil
}

func deploymentNotes(first *node, states map[string]string, as role, options Options) (notes []string) {
	switch {
	case options.Hash:
	case options.Scan || as == actualRole:
		notes = append(notes, "Documents were counted, but not compared. --hash compares their content.")
	default:
		notes = append(notes, "Only metadata and estimated counts were read. --scan counts documents and the overdue among them.")
	}
	if first.router() {
		notes = append(notes, "mongos shows neither the members of a shard nor their TTL monitors. A check of the shard's replica set does.")
	}
	if first.hello.ReplicaSet != "" && states == nil {
		notes = append(notes, "Seeing hidden members and the TTL monitor needs the role clusterMonitor.")
	}
	return notes
}

// discover connects to every member, primary first, without needing a primary.
// It also returns the states that the set gives its members, where it will say.
func discover(ctx context.Context, d *deployment.Deployment) ([]*node, map[string]string, error) {
	seeds := connectAll(ctx, d, d.Hosts())
	answered := slices.IndexFunc(seeds, func(n *node) bool { return n.err == nil })
	if answered < 0 {
		return seeds, nil, seeds[0].err
	}
	first := seeds[answered]
	if first.hello.ReplicaSet == "" {
		disconnect(slices.Delete(seeds, answered, answered+1))
		return []*node{first}, nil, nil
	}
	states := first.memberStates(ctx)
	addresses := slices.AppendSeq(slices.Concat(first.hello.Hosts, first.hello.Arbiters), maps.Keys(states))
	if d.Direct() {
		if states != nil {
			states[first.address] = states[first.hello.Me]
		}
		return seeds, states, nil
	}
	// A seed may be a member under another name, such as the end of a tunnel.
	var nodes []*node
	for _, seed := range seeds {
		name := cmp.Or(seed.hello.Me, seed.address)
		if slices.Contains(addresses, name) {
			seed.address, nodes = name, append(nodes, seed)
			addresses = slices.DeleteFunc(addresses, func(address string) bool { return address == name })
		} else {
			disconnect([]*node{seed})
		}
	}
	slices.Sort(addresses)
	nodes = append(nodes, connectAll(ctx, d, slices.Compact(addresses))...)
	slices.SortFunc(nodes, func(a, b *node) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.address, b.address))
	})
	return nodes, states, nil
}

// memberStates asks the set for the states of its members, hidden ones too. That
// needs a privilege that reading does not, without which the result is nil.
func (n *node) memberStates(ctx context.Context) map[string]string {
	status, err := n.run(ctx, "admin", bson.M{"replSetGetStatus": 1})
	if err != nil {
		return nil
	}
	// The status has the names that the members call each other. Under a split horizon clients know them by others.
	config, _ := n.run(ctx, "admin", bson.M{"replSetGetConfig": 1})
	horizon, horizons := "", map[string]bsonx.Doc{}
	for _, member := range bsonx.Fields(bsonx.Nested(bsonx.Path(config, "config.members"))) {
		names := bsonx.Nested(bsonx.Get(bsonx.Nested(member), "horizons"))
		horizons[bsonx.Text(bsonx.Get(bsonx.Nested(member), "host"))] = names
		for name, address := range bsonx.Fields(names) {
			if strings.EqualFold(bsonx.Text(address), n.hello.Me) {
				horizon = name
			}
		}
	}
	states := map[string]string{}
	for _, member := range bsonx.Fields(bsonx.Nested(bsonx.Get(status, "members"))) {
		name := bsonx.Text(bsonx.Get(bsonx.Nested(member), "name"))
		states[cmp.Or(bsonx.Text(bsonx.Get(horizons[name], horizon)), name)] = bsonx.Text(bsonx.Get(bsonx.Nested(member), "stateStr"))
	}
	return states
}

func connectAll(ctx context.Context, d *deployment.Deployment, addresses []string) []*node {
	nodes := make([]*node, len(addresses))
	var all sync.WaitGroup
	for i, address := range addresses {
		n := &node{address: address}
		nodes[i] = n
		all.Go(func() {
			n.client, n.err = d.ConnectTo(ctx, address)
			if n.err == nil {
				n.err = n.ask(ctx)
			}
		})
	}
	all.Wait()
	return nodes
}

func disconnect(nodes []*node) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, n := range nodes {
		if n.client != nil {
			_ = n.client.Disconnect(ctx)
		}
	}
}

func (n *node) ask(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, catchUpTime)
	defer cancel()
	asked := time.Now()
	reply, err := n.run(ctx, "admin", bson.M{"isMaster": 1})
	if err != nil {
		return err
	}
	n.hello = mongo.ReadHello(reply)
	if !n.hello.Clock.IsZero() {
		n.ahead = n.hello.Clock.Sub(asked)
	}
	return nil
}

func (n *node) router() bool { return n.hello.Role == mongo.Router }

// catchUp waits for a member to reach a point in the oplog, and reports whether it did.
func (n *node) catchUp(ctx context.Context, to mongo.Stamp) bool {
	for deadline := time.Now().Add(catchUpTime); n.hello.LastWrite.Stamp < to; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) || n.ask(ctx) != nil {
			return false
		}
	}
	return true
}

func (n *node) rank() int {
	return slices.Index([]bool{n.hello.Role.Writable(), n.hello.Role == mongo.Secondary, true}, true)
}

// state prefers the member's own word to what the set reports of it.
func (n *node) state(reported string) string {
	switch {
	case n.err != nil && strings.HasPrefix(reported, "STARTUP"):
		// A member in initial sync has no users yet, so it refuses the login.
		return reported
	case n.err != nil:
		return "UNREACHABLE"
	case n.hello.Role != "" && n.hello.Role != mongo.Recovering:
		return strings.ToUpper(string(n.hello.Role))
	case reported == "" || reported == "PRIMARY" || reported == "SECONDARY" || strings.HasPrefix(reported, "("):
		return "STARTUP or RECOVERING"
	default:
		return reported
	}
}
