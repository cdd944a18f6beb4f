package replay

import (
	"bytes"
	"strings"
	"sync"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// clusterClock is the latest that a deployment has said of its time. It is safe for concurrent use.
type clusterClock struct {
	mu sync.Mutex
	// reply holds the latest operationTime, and the signed $clusterTime that vouches for it.
	reply bsonx.Doc
	time  uint64
}

func (c *clusterClock) observe(reply bsonx.Doc) {
	if at, ok := ordinal(bsonx.Get(reply, "operationTime")); ok {
		c.mu.Lock()
		defer c.mu.Unlock()
		if at > c.time {
			c.reply, c.time = reply, at
		}
	}
}

func (c *clusterClock) latest() (operationTime, clusterTime bsonx.Value) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return bsonx.Get(c.reply, "operationTime"), bsonx.Get(c.reply, "$clusterTime")
}

// fit returns a command as it goes to the target, or nil if no message can hold that.
func (l *link) fit(o *op, body bsonx.Doc, wait time.Duration) bsonx.Doc {
	// A driver fills a message to the brim, which leaves no room for extras.
	for _, extras := range [...]bool{true, false} {
		if adapted := l.adapt(o, body, wait, extras); wire.Fits(adapted) {
			return adapted
		}
	}
	return nil
}

// adapt rewrites what in a command belongs to the recorded deployment. The
// extras are the ids for its upserts, and a session if it has none.
func (l *link) adapt(o *op, body bsonx.Doc, wait time.Duration, extras bool) bsonx.Doc {
	remote := l.pass.remote
	command, _ := bsonx.First(body)
	if len(remote.options.MapDB) > 0 {
		body = databaseMap(remote.options.MapDB).command(body)
	}
	if ids := o.generatedIDs(); ids != nil && extras && command != "getMore" && command != "killCursors" {
		body = withIDs(o.request.Command, body, ids)
	}
	awaits := command == "getMore" && o.cursor != nil && o.cursor.awaits
	sessionless := extras && remote.target.Sessions
	var clusterTime bsonx.Value
	adapted := bsonx.NewBuilder(len(body) + 128)
	for name, value := range bsonx.Fields(body) {
		if name == "lsid" && value.Type == bsonx.TypeNull {
			continue
		}
		sessionless = sessionless && name != "lsid" && name != "txnNumber"
		switch {
		case name == "$clusterTime" || name == "recoveryToken" || name == "maxTimeMS" && awaits:
			continue
		case name == "$readPreference" && !l.conn.TakesWrites():
			continue
		case name == "txnNumber" && remote.standalone():
			continue
		case name == "writeConcern" && remote.standalone():
			value = standaloneWriteConcern(value)
		case name == "lsid":
			if id, ok := sessionIDOf(bsonx.Nested(value)); ok {
				value = l.pass.lsid(id)
			}
		case name == "readConcern":
			value, clusterTime = l.pass.readConcern(value)
		}
		adapted.Add(name, value)
	}
	if sessionless {
		adapted.Add("lsid", l.pass.lsid(sharedSession))
	}
	if awaits {
		// It is sent once its events are due, so it has nothing to wait for.
		adapted.Add("maxTimeMS", bsonx.Int64(max(1, wait.Milliseconds())))
	}
	if !l.conn.TakesWrites() {
		adapted.Add("$readPreference", bsonx.Document(bsonx.With(nil, "mode", bsonx.String("primaryPreferred"))))
	}
	return adapted.Add("$clusterTime", clusterTime).Doc()
}

// readConcern moves a read concern to the target's clock, and returns the $clusterTime to go with it.
func (p *pass) readConcern(recorded bsonx.Value) (mapped, clusterTime bsonx.Value) {
	if recorded.Type != bsonx.TypeDocument || !bytes.Contains(recorded.Data, []byte("ClusterTime")) {
		return recorded, bsonx.Value{}
	}
	now, clusterTime := p.remote.clock.latest()
	return bsonx.Document(bsonx.Rewrite(recorded.Data, func(name string, value bsonx.Value) bsonx.Value {
		switch name {
		case "afterClusterTime":
			return now
		case "atClusterTime":
			value, _ = p.player.positions.time(value, latest)
		}
		return value
	})), clusterTime
}

// standaloneWriteConcern leaves out a number of members, which a standalone server refuses.
func standaloneWriteConcern(concern bsonx.Value) bsonx.Value {
	if n, _ := bsonx.Int(bsonx.Get(bsonx.Nested(concern), "w")); n > 1 {
		concern.Data = bsonx.WithPath(concern.Data, "w", bsonx.Value{})
	}
	return concern
}

// withIDs makes upserts insert the ids that the recorded server generated.
func withIDs(command string, body bsonx.Doc, ids map[int]bsonx.Value) bsonx.Doc {
	if form, batched := batchForms[command]; batched {
		return bsonx.WithPath(body, form.statements, bsonx.RewriteEach(bsonx.Get(body, form.statements), func(i int, statement bsonx.Doc) bsonx.Doc {
			return withID(statement, form.filter, form.update, ids[i])
		}))
	}
	return withID(body, "query", "update", ids[0])
}

func withID(statement bsonx.Doc, filterField, updateField string, id bsonx.Value) bsonx.Doc {
	filter, update := bsonx.Nested(bsonx.Get(statement, filterField)), bsonx.Get(statement, updateField)
	// An id that the filter spells out was not generated.
	if id.Type == bsonx.TypeMissing || bytes.Contains(filter, id.Data) && bsonx.HasAnywhere(filter, "_id") {
		return statement
	}
	operator, _ := bsonx.First(bsonx.Nested(update))
	switch {
	case update.Type == bsonx.TypeArray:
		// A further stage would change what the server has to do.
		return statement
	case !strings.HasPrefix(operator, "$"):
		return bsonx.WithPath(statement, updateField+"._id", id)
	case bsonx.Path(update.Data, "$set._id").Type != bsonx.TypeMissing:
		return statement
	}
	return bsonx.WithPath(statement, updateField+".$setOnInsert._id", id)
}
