package server_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/testutil/poll"
	"github.com/mongosleuth/mongosleuth/server"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
	"github.com/mongosleuth/mongosleuth/server/servertest"
)

// fates shows the writes of all events.
func fates(events []rehearsal.Event) string {
	var all []string
	for _, e := range events {
		for _, w := range e.Writes {
			all = append(all, fmt.Sprintf("%s %s %d", w.Fate, w.Action, w.ID.Int32()))
		}
	}
	return strings.Join(all, ", ")
}

func TestEachFaultAffectsTheWriteAtWhichItIsDue(t *testing.T) {
	for _, c := range []struct {
		members           int
		event, more, want string
	}{
		{1, "lost-reply:every=2", "", "retried insert 2, retried insert 4"},
		{3, "lost-reply:at=2", "&retryWrites=false", "unconfirmed insert 2"},
		{2, "step-down:at=2", "", "retried insert 2"},
		{3, "step-down:at=4", "&retryWrites=false", "unconfirmed insert 4"},
		{1, "crash:at=2,for=1ms", "", "retried insert 2"},
		{7, "crash:at=4,for=1ms", "&retryWrites=false&w=1", "unconfirmed insert 4"},
		{3, "rollback:at=2,for=1h", "&w=1", "lost insert 3, lost insert 4"},
		{3, "rollback:at=3,for=1ms", "&retryWrites=false", "undone insert 4"},
		{3, "rollback:at=3,for=1ms", "", "retried insert 4"},
		{3, "lag:at=2,for=1h", "", ""},
		{3, "full-restart:at=2,for=1ms", "", "retried insert 2"},
	} {
		t.Run(c.event+c.more, func(t *testing.T) {
			t.Parallel()
			set := servertest.NewReplicaSet(c.members)
			defer set.Close()
			set.Rehearse(c.event)
			coll := connect(t, set.URI+c.more).Database("t").Collection("c")
			for id := 1; id <= 4; id++ {
				_, _ = coll.InsertOne(t.Context(), bson.M{"_id": id}) // The server says what became of it.
			}
			set.Close()
			events, gone := set.Events(), strings.Count(c.want, "lost")+strings.Count(c.want, "undone")
			if held, _ := set.Collection("t", "c"); fates(events) != c.want || held.Documents != 4-gone {
				t.Errorf("%d documents are left, and the writes are %q, want %q", held.Documents, fates(events), c.want)
			}
		})
	}
}

func TestWriteToAFormerPrimaryIsRefused(t *testing.T) {
	set := servertest.NewReplicaSet(3)
	defer set.Close()
	set.Rehearse("step-down:at=1ms")
	poll.Until(t, "the step-down", func() bool { return len(set.Events()) > 0 })
	_, err := direct(t, set.Hosts[0]).Database("t").Collection("c").DeleteOne(t.Context(), bson.M{"_id": 7})
	wantCode(t, err, 10107)
	if events := set.Events(); fates(events) != "refused delete 7" || events[0].Elected != set.Hosts[1] {
		t.Errorf("the events are %+v", events)
	}
}

func TestSeedRepeatsARehearsal(t *testing.T) {
	t.Parallel()
	rehearse := func(seed uint64) string {
		plan, err := rehearsal.Parse("lost-reply:every=10-25")
		check(t, err)
		s := server.New(server.Options{})
		coll := connect(t, listen(t, s, server.ListenOptions{Rehearse: []rehearsal.Plan{plan}, Seed: seed}).URI()).Database("t").Collection("c")
		for id := range 30 {
			_, err := coll.InsertOne(t.Context(), bson.M{"_id": id})
			check(t, err)
		}
		return fates(s.Rehearsed())
	}
	if runs := []string{rehearse(1), rehearse(1), rehearse(2)}; len(slices.Compact(slices.Clone(runs))) != 2 || runs[0] != runs[1] {
		t.Errorf("the seeds 1, 1 and 2 give %q", runs)
	}
}
