package history_test

import (
	"fmt"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

// process is the hello of a standalone server that began at that time.
func process(began time.Time) string {
	return fmt.Sprintf(`{"isWritablePrimary": true, "topologyVersion": {"processId": {"$oid": "%08x%016x"}}}`, began.Unix(), 1)
}

func TestWhichServersShareTheirData(t *testing.T) {
	const (
		router = `{"isWritablePrimary": true, "msg": "isdbgrid"}`
		member = `{"secondary": true, "setName": %q, "hosts": [%q]}`
		ours   = `{"find": "c", "lsid": {"id": 1}}`
		theirs = `{"find": "c", "lsid": {"id": 2}}`
	)
	rs0, now := fmt.Sprintf(member, "rs0", "a:1"), wiretest.Epoch
	for name, tc := range map[string]struct {
		// A server without a hello is met in mid-life. The first server is sent ours.
		first, second, request string
		want                   bool
	}{
		"members of a set":            {rs0, rs0, theirs, true},
		"sets of one name":            {rs0, fmt.Sprintf(member, "rs0", "b:1"), theirs, false},
		"sets on one host":            {rs0, fmt.Sprintf(member, "rs1", "a:1"), theirs, false},
		"routers":                     {router, router, theirs, true},
		"a router and a shard":        {router, rs0, ours, false},
		"standalone servers":          {process(now), process(now.Add(-time.Hour)), theirs, false},
		"both sides of a proxy":       {process(now), process(now), theirs, true},
		"no hello":                    {"", "", theirs, false},
		"no hello, but one session":   {"", "", ours, true},
		"one hello, and one session":  {rs0, "", ours, true},
		"a session that mongos lends": {"", "", `{"find": "c", "lsid": {"id": 1}, "$client": {}}`, false},
	} {
		seen := follow(t, func(s *script) {
			s.Connect(client{Server: "10.0.0.1:1", Hello: tc.first, MidStream: tc.first == ""}).Send(ours).Reply(`{}`)
			s.Connect(client{Server: "10.0.0.2:1", Hello: tc.second, MidStream: tc.second == ""}).Send("%s", tc.request).Reply(`{}`)
		})
		finds, joined := seen.ops("find"), len(seen.of(history.Joined)) == 1
		if got := finds[0].Deployment() == finds[1].Deployment(); got != tc.want || joined != tc.want {
			t.Errorf("%s: one deployment %v, joined %v", name, got, joined)
		}
	}
}

func TestAWriteOnBothSidesOfAProxy(t *testing.T) {
	const insert = `{"insert": "c", "documents": [{"_id": 1}]}`
	for name, tc := range map[string]struct {
		from     string
		answered bool
		want     int
	}{
		"relayed":                   {"10.0.0.1", false, 1},
		"one client to two servers": {wiretest.DefaultAddress, false, 0},
		"one after the other":       {"10.0.0.1", true, 0},
	} {
		joined := follow(t, func(s *script) {
			outer := s.Dial(midLife).Send(insert)
			if tc.answered {
				outer.Reply(`{}`)
			}
			s.Dial(client{Address: tc.from, Server: "10.0.0.2:1", MidStream: true}).Send(insert).Last.Request.ID = outer.Last.Request.ID
		}).of(history.Joined)
		if len(joined) != tc.want {
			t.Errorf("%s: joined %d times", name, len(joined))
		}
	}
}

func TestAnOperationKeepsTheDeploymentThatItBeganIn(t *testing.T) {
	const hello = `{"isWritablePrimary": true, "setName": "rs0", "hosts": ["a:1", "b:1"]}`
	seen := follow(t, func(s *script) {
		s.Connect(client{Server: "10.0.0.1:1", Hello: hello}).Send(`{"find": "c"}`).Reply(`{}`)
		s.Dial(client{Server: "10.0.0.2:1", MidStream: true}).Send(`{"find": "c"}`).Reply(`{}`).Send(`{"hello": 1}`).Reply(hello)
	})
	whole, part := seen.ops("find")[0].Deployment(), seen.ops("find")[1].Deployment()
	if part == whole || part.Current() != whole || seen.of(history.Joined)[0].Deployment != part {
		t.Error("the second server was not a deployment of its own that joined the first")
	}
}

func TestGreetingTellsOfRestarts(t *testing.T) {
	start := wiretest.Epoch.Add(-time.Hour)
	for name, tc := range map[string]struct {
		began            time.Time
		other, restarted bool
	}{
		"the same process":          {start, false, false},
		"a new process":             {wiretest.Epoch.Add(30 * time.Second), true, true},
		"another behind a balancer": {start.Add(time.Minute), true, false},
	} {
		hellos := follow(t, func(s *script) {
			s.Connect(client{Hello: process(start)})
			s.Wait(time.Minute)
			s.Connect(client{Hello: process(tc.began)})
		}).ops("hello")
		g, ok := hellos[1].Greeting()
		if !ok || g.OtherProcess != tc.other || g.Restarted != tc.restarted || g.Was != mongo.Standalone || g.Process == bson.NilObjectID {
			t.Errorf("%s: %+v", name, g)
		}
	}
}

func TestAServersClock(t *testing.T) {
	const hello = `{"isWritablePrimary": true, "localTime": %s}`
	var stepped time.Time
	server := follow(t, func(s *script) {
		c := s.Dial(app).Send(`{"hello": 1}`).Reply(hello, s.Now())
		stepped = c.Send(`{"hello": 1}`).Reply(hello, s.Now().Add(time.Hour)).Last.Reply.At.Time
		c.Send(`{"hello": 1}`).Reply(hello, s.Now().Add(time.Hour+time.Second))
	}).of(history.Opened)[0].Conn.Server()
	if server.Skew().Round(time.Second) != time.Hour+time.Second || !server.ClockSet().Equal(stepped) {
		t.Errorf("skew %v, set at %v", server.Skew(), server.ClockSet())
	}
}
