package command

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/dump/journal"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// watchedDisk notes what it is asked to do.
type watchedDisk struct{ asked string }

func (d *watchedDisk) Record(store.ChangeSet, journal.Ending) { d.asked = "record " }
func (d *watchedDisk) Save() error                            { return nil }

func (d *watchedDisk) Confirm(sync bool) error {
	d.asked += map[bool]string{false: "confirm", true: "sync"}[sync]
	return nil
}

func TestWhichWritesWaitForTheDisk(t *testing.T) {
	r, disk := newRig(t, 0), new(watchedDisk)
	r.SetDisk(disk)
	const insert = `insert: "c", documents: [{}]`
	for _, c := range []struct{ set, command, want string }{
		{"rs0", insert + `, writeConcern: {w: 1}`, "record confirm"},
		{"rs0", insert + `, writeConcern: {w: 1, j: true}`, "record sync"},
		{"rs0", insert + `, writeConcern: {w: "majority"}`, "record sync"},
		{"rs0", insert + `, writeConcern: {w: 2, j: true}`, "record sync"},
		{"rs0", insert, "record sync"},
		{"", insert, "record confirm"},
		{"", insert + `, writeConcern: {fsync: true}`, "record sync"},
		{"rs0", `delete: "c", deletes: [{q: {none: 1}, limit: 0}]`, "sync"},
		{"rs0", `aggregate: "c", pipeline: [], cursor: {}`, ""},
		{"rs0", `aggregate: "c", pipeline: [{$out: "d"}], cursor: {}`, "record sync"},
		{"rs0", insert + `, startTransaction: true, ` + inTxn(1), ""},
		{"rs0", `commitTransaction: 1, $db: "admin", ` + inTxn(1), "record sync"},
		{"rs0", `createUser: "u", pwd: "p", roles: []`, "record sync"},
	} {
		disk.asked = ""
		reply := r.Run(Request{Body: r.body("{%s}", c.command), Conn: &Conn{Node: Node{SetName: c.set}, Context: t.Context()}}).Reply
		if codeOf(reply) != 0 || disk.asked != c.want {
			t.Errorf("{%s} has the disk %q, not %q, and gives %s", c.command, disk.asked, c.want, reply)
		}
	}
}
