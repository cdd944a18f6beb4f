package judge

import (
	"cmp"
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

const (
	// openSeconds is how many seconds of the oplog wait for the replies of their writes.
	openSeconds = 3
	// A server writes by itself too: no-ops, sessions and what a TTL removes. Other clients add more than ownTicks in
	// leastForeign seconds, and in one of every foreignShare that have any write. In all, they add a quarter to the captured writes.
	ownTicks, leastForeign, foreignShare = 1, 3, 3
	// catalogTicks is more than the entries that a command on the catalog, or a commit across shards, writes.
	catalogTicks = 8
)

// tally sets the entries that an oplog gained against the most that the captured writes can have added.
type tally struct{ ticks, captured int64 }

// oplog tells from operation times whether a deployment has writers that the capture does not show.
// Each entry takes the next increment of its second, so the highest one in a reply counts the writes of all clients.
type oplog struct {
	// open[0] is the second of newest, and the others are those before it. The rest counts the closed ones.
	open          [openSeconds]tally
	first, newest mongo.Stamp
	total         tally
	busy, foreign int
	// shared is set for good once other writers have shown.
	// consulted is set once that has excused a difference.
	shared, consulted bool
}

func (j *Judge) oplog(deployment int) *oplog {
	for deployment >= len(j.oplogs) {
		j.oplogs = append(j.oplogs, oplog{})
	}
	return &j.oplogs[deployment]
}

func (j *Judge) noteTicks(step *order.Step) {
	if j.holds == nil || step.Op == nil {
		return
	}
	o, stamp := j.oplog(step.Deployment), mongo.OperationTime(step.Recorded)
	o.advance(stamp)
	ago := min(int(o.newest.Sub(cmp.Or(stamp, o.newest))/time.Second), openSeconds-1)
	if o.newest.Sub(stamp) < openSeconds*time.Second {
		o.open[ago].ticks = max(o.open[ago].ticks, int64(stamp.Increment()))
	}
	n := mostTicks(step)
	var txn snapshot
	if step.Transaction != nil {
		txn, _ = j.snapshots.Get(step.Transaction)
	}
	if step.Class == mongo.ClassTransaction {
		n += txn.ticks
	} else if txn.taken != 0 && n > 0 {
		txn.ticks += n // Its writes enter the oplog at the commit.
		j.snapshots.Put(step.Transaction, txn)
	}
	o.open[ago].captured += n
}

// mostTicks is the most increments that a step can have taken. A write that fails may take one, and a findAndModify takes one for its image.
func mostTicks(step *order.Step) int64 {
	if !step.Writes() {
		return 0
	}
	switch statements := int64(step.NumStatements); {
	case step.Class == mongo.ClassTransaction && !step.Routed:
		return 1
	case statements == 0:
		return catalogTicks
	case step.Command == "findAndModify":
		return 2
	default:
		return max(statements, mongo.CountsOf(step.Command, step.Body, step.Recorded).Changed())
	}
}

// advance closes the seconds that a later stamp leaves behind.
func (o *oplog) advance(stamp mongo.Stamp) {
	if o.first == 0 {
		o.first, o.newest = stamp, stamp
	}
	for i := range min(int(stamp.Sub(o.newest)/time.Second), openSeconds) {
		// The first second has writes from before the capture.
		if o.newest.Sub(o.first)+time.Duration(i)*time.Second >= openSeconds*time.Second {
			o.close(o.open[openSeconds-1])
		}
		copy(o.open[1:], o.open[:])
		o.open[0] = tally{}
	}
	o.newest = max(o.newest, stamp)
}

func (o *oplog) close(second tally) {
	o.total = tally{o.total.ticks + second.ticks, o.total.captured + second.captured}
	if second.ticks > 0 {
		o.busy++
	}
	if second.ticks > second.captured+ownTicks {
		o.foreign++
	}
	o.shared = o.shared || o.foreign >= leastForeign && o.oftenForeign()
}

func (o *oplog) oftenForeign() bool {
	return o.foreign*foreignShare >= o.busy && o.total.ticks > o.total.captured+o.total.captured/4
}

// end closes the last seconds. A capture that is too short for [leastForeign] goes by those that it has.
func (o *oplog) end() {
	o.advance(o.newest + mongo.NewStamp(openSeconds, 0))
	o.shared = o.shared || o.foreign > 0 && o.oftenForeign()
}

// othersWrite returns the reason to doubt a difference in a partial collection, if the deployment has other writers.
func (j *Judge) othersWrite(deployment int) outcome.Reason {
	if o := j.oplog(deployment); o.shared {
		o.consulted = true
		return outcome.OtherWriters
	}
	return outcome.None
}

// undecided reports whether it is too early to say that there are no other writers.
func (o *oplog) undecided() bool {
	return o.first != 0 && !o.shared && o.busy < leastForeign*foreignShare
}

func (j *Judge) othersWarnings() []wire.Warning {
	for _, o := range j.oplogs {
		if o.consulted {
			return []wire.Warning{{Code: "replay-other-writers", Message: fmt.Sprintf(
				"operation times show that the capture lacks at least %d of the deployment's writes, so a document that changed between two replies is taken anew. "+
					"To verify those too, capture all clients, on the primary", max(o.total.ticks-o.total.captured, int64(o.foreign)))}}
		}
	}
	return nil
}
