package replay

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

const (
	serverX, serverY = "192.0.2.1:27017", "192.0.2.2:27017"
	// clusterTime shows a server to be part of a replica set or a sharded cluster.
	clusterTime = `"$clusterTime": {"clusterTime": {"$timestamp": {"t": 1, "i": 1}}}`

	inOneSet   = `{"isWritablePrimary": true, "setName": "rs0", "hosts": ["x:27017", "y:27017"]}`
	inOtherSet = `{"isWritablePrimary": true, "setName": "rs0", "hosts": ["z:27017"]}`
	router     = `{"isWritablePrimary": true, "msg": "isdbgrid"}`
	oneProcess = `{"isWritablePrimary": true, "topologyVersion": {"processId": {"$oid": "0123456789abcdef01234567"}}}`
)

// midLife is a connection that is older than the capture.
type midLife struct {
	conn *wiretest.Conn
	// extra ends each reply.
	extra string
}

// twoServers returns a connection to each of two servers that have not said who they are.
func twoServers(t *testing.T, clustered bool) (s *wiretest.Script, x, y midLife) {
	s, extra := wiretest.New(t), `"ok": 1`
	if clustered {
		extra = clusterTime
	}
	dial := func(server string) midLife {
		return midLife{s.Connect(wiretest.Client{Server: server, MidStream: true}), extra}
	}
	return s, dial(serverX), dial(serverY)
}

func (c midLife) drop(collection string) {
	c.conn.Send(`{"drop": %q}`, collection).Reply(`{%s}`, c.extra)
}

func (c midLife) insert(collection string, id int) {
	c.conn.Send(`{"insert": %q, "documents": [{"_id": %d}]}`, collection, id).Reply(`{"n": 1, %s}`, c.extra)
}

func (c midLife) count(collection string, n int) {
	c.conn.Send(`{"count": %q}`, collection).Reply(`{"n": %d, %s}`, n, c.extra)
}

func (c midLife) hello(reply string) { c.conn.Send(`{"hello": 1, "$db": "admin"}`).Reply("%s", reply) }

// replayed returns the outcomes on the bundled server, and whether a remote replay warns of two deployments.
func replayed(t *testing.T, s *wiretest.Script) (_ []outcome.Outcome, severalDeployments bool) {
	events, options := s.Finish(), everything
	options.DryRun = true
	remote := started(t, newServer(t).URI, options, events)
	play(t, remote, events)
	outcomes, _ := onBundled(t, Options{}, events, 3)
	return outcomes, warned(remote.Warnings(), "replay-several-deployments", "holds 2 ")
}

func TestUnrelatedServersKeepTheirOwnData(t *testing.T) {
	for _, c := range []struct{ clustered, greeted bool }{{false, false}, {true, false}, {true, true}} {
		s, x, y := twoServers(t, c.clustered)
		x.drop("c")
		y.drop("c")
		x.insert("c", 1)
		y.insert("c", 1)
		y.insert("c", 2)
		x.count("c", 1)
		if c.greeted {
			x.hello(inOneSet)
			y.hello(inOtherSet)
		}
		// This would be right if the two were one, so it is a difference only once they are known not to be.
		x.count("c", 2)
		want := "count differed: n"
		if c.clustered && !c.greeted {
			want = "count unverifiable: " + outcome.UnidentifiedServer.String()
		}
		outcomes, several := replayed(t, s)
		if expect(t, outcomes, want); !several {
			t.Errorf("%+v: no warning of two deployments", c)
		}
	}
}

func TestServersThatSoonProveToBeOneShareTheirData(t *testing.T) {
	greet := func(reply string) func(x, y midLife) {
		return func(x, y midLife) { x.hello(reply); y.hello(reply) }
	}
	for name, prove := range map[string]func(x, y midLife){
		"a replica set": greet(inOneSet), "routers": greet(router), "one process": greet(oneProcess),
		"a shared session": func(x, y midLife) {
			x.conn.Send(`{"count": "c", %s}`, sessionA).Reply(`{"n": 2}`)
			y.conn.Send(`{"count": "c", %s}`, sessionA).Reply(`{"n": 2}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, x, y := twoServers(t, true)
			x.drop("c")
			y.insert("c", 1)
			x.insert("c", 2)
			y.count("c", 2)
			s.Wait(10 * time.Second)
			prove(x, y)
			x.count("c", 2)
			y.count("c", 3)
			outcomes, several := replayed(t, s)
			if expect(t, outcomes, "count differed: n"); several {
				t.Error("the parts count as two deployments")
			}
		})
	}
}

func TestALateJoinKeepsThePartThatWasWritten(t *testing.T) {
	s, x, y := twoServers(t, true)
	x.count("other", 0)
	y.drop("c")
	y.insert("c", 1)
	x.count("c", 1)
	s.Wait(time.Minute)
	x.hello(inOneSet)
	y.hello(inOneSet)
	x.count("c", 1)
	x.count("c", 2)
	outcomes, several := replayed(t, s)
	if expect(t, outcomes, "count unverifiable: "+outcome.UnidentifiedServer.String(), "count differed: n"); several {
		t.Error("the parts count as two deployments")
	}
}

func TestALateJoinOfTwoWrittenPartsLeavesDoubt(t *testing.T) {
	s, x, y := twoServers(t, true)
	x.drop("c")
	x.drop("d")
	y.insert("c", 1)
	x.count("d", 1) // No other server has written here.
	s.Wait(time.Minute)
	x.hello(router)
	y.hello(router)
	y.count("c", 1)
	y.drop("c")
	x.count("c", 1)
	outcomes, _ := replayed(t, s)
	expect(t, outcomes, "count differed: n", "count unverifiable: "+outcome.UnidentifiedServer.String(), "count differed: n")
}

func TestACursorOutlivesTheJoinOfItsServer(t *testing.T) {
	s, x, y := twoServers(t, true)
	x.insert("d", 1)
	y.insert("c", 1)
	y.conn.Send(`{"find": "c", "batchSize": 0}`).Batch(77, ``)
	s.Wait(time.Minute)
	x.hello(router)
	y.hello(router)
	y.conn.Send(getMore).Batch(0, `{"_id": 1}`)
	outcomes, _ := replayed(t, s)
	expect(t, outcomes)
}

func TestEachDeploymentHasItsServerAndTheFirstHasTheDump(t *testing.T) {
	s, x, y := twoServers(t, false)
	y.insert("c", 1)
	x.insert("c", 1)
	x.insert("c", 2)
	b, err := NewBundled(startingFrom(t, Options{}, corpus+"replay-midlife.archive.gz"))
	if err != nil {
		t.Fatal(err)
	}
	outcomes, _ := drive(b).finish(s.Finish())
	first, second := b.Server(outcomes[0].Op.Deployment()), b.Server(outcomes[1].Op.Deployment())
	if first != b.Server(nil) || stored(t, first) != 1 || stored(t, second) != 2 {
		t.Error("a server has the documents of another")
	}
	if len(first.Collections()) == 1 || len(second.Collections()) != 1 {
		t.Errorf("the servers have %d and %d collections", len(first.Collections()), len(second.Collections()))
	}
}
