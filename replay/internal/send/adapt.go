package send

import (
	"bytes"
	"crypto/rand"
	"crypto/subtle"
	"strings"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// clusterClock is the latest that a deployment has said of its time. It is safe for concurrent use.
type clusterClock struct {
	mu sync.Mutex
	// reply holds the latest operationTime, and the signed $clusterTime that vouches for it.
	reply bsonx.Doc
	time  mongo.Stamp
}

func (c *clusterClock) observe(reply bsonx.Doc) {
	if at := mongo.OperationTime(reply); at != 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		if at > c.time {
			c.reply, c.time = reply, at
		}
	}
}

// readConcern moves a causal read to the latest time, and returns the $clusterTime that a read concern with a time needs.
func (c *clusterClock) readConcern(concern bsonx.Value) (moved, clusterTime bsonx.Value) {
	if concern.Type != bsonx.TypeDocument || !bytes.Contains(concern.Data, []byte("ClusterTime")) {
		return concern, bsonx.Value{}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if bsonx.Has(concern.Data, "afterClusterTime") {
		concern.Data = bsonx.WithPath(concern.Data, "afterClusterTime", bsonx.Get(c.reply, "operationTime"))
	}
	return concern, bsonx.Get(c.reply, "$clusterTime")
}

// fit returns a command as it goes to the target, or nil if no message can hold that.
func (r *Remote) fit(request *Request, conn *deployment.Conn) bsonx.Doc {
	// A driver fills a message to the limit, which leaves no room for extras.
	for _, extras := range [...]bool{true, false} {
		if adapted := r.adapt(request, conn.TakesWrites(), extras); wire.Fits(adapted) {
			return adapted
		}
	}
	return nil
}

// adapt rewrites what in a command belongs to the recorded deployment. The
// extras are the ids for its upserts, and a session if it has none.
func (r *Remote) adapt(request *Request, toPrimary, extras bool) bsonx.Doc {
	body := request.Body
	if len(r.options.MapDB) > 0 {
		body = databaseMap(r.options.MapDB).command(body)
	}
	if len(request.IDs) > 0 && extras {
		body = withIDs(body, request.IDs)
	}
	sessionless := extras && r.topology.Sessions
	var clusterTime bsonx.Value
	adapted := bsonx.NewBuilder(len(body) + 128)
	for name, value := range bsonx.Fields(body) {
		if name == "lsid" && value.Type == bsonx.TypeNull {
			continue
		}
		sessionless = sessionless && name != "lsid" && name != "txnNumber"
		switch {
		case name == "$clusterTime", name == "recoveryToken", name == "maxTimeMS" && request.Awaits,
			name == "$readPreference" && !toPrimary, name == "txnNumber" && r.standalone():
			continue
		case name == "writeConcern" && r.standalone():
			value = standaloneWriteConcern(value)
		case name == "lsid":
			value = r.sessions.replace(value)
		case name == "readConcern":
			value, clusterTime = r.clock.readConcern(value)
		}
		adapted.Add(name, value)
	}
	if sessionless {
		adapted.Add("lsid", r.sessions.lsid(sharedSession))
	}
	if request.Awaits {
		// The recorded time limit is replaced, since the getMore is sent once its events are due.
		adapted.Add("maxTimeMS", bsonx.Int64(max(1, request.Wait.Milliseconds())))
	}
	if !toPrimary {
		adapted.Add("$readPreference", bsonx.Object("mode", bsonx.String("primaryPreferred")))
	}
	return adapted.Add("$clusterTime", clusterTime).Doc()
}

// standaloneWriteConcern leaves out a number of members, which a standalone server refuses.
func standaloneWriteConcern(concern bsonx.Value) bsonx.Value {
	if n, _ := bsonx.Int(bsonx.Get(bsonx.Nested(concern), "w")); n > 1 {
		concern.Data = bsonx.WithPath(concern.Data, "w", bsonx.Value{})
	}
	return concern
}

// withIDs makes upserts insert the ids that the recorded server generated.
func withIDs(body bsonx.Doc, ids map[int]bsonx.Value) bsonx.Doc {
	command, _ := bsonx.First(body)
	layout := mongo.LayoutOf(mongo.Lookup(command).Name)
	switch {
	case layout == nil:
		return body
	case layout.Statements == "":
		return withID(body, layout, ids[0])
	}
	return bsonx.WithPath(body, layout.Statements, bsonx.RewriteEach(bsonx.Get(body, layout.Statements), func(i int, statement bsonx.Doc) bsonx.Doc {
		return withID(statement, layout, ids[i])
	}))
}

func withID(statement bsonx.Doc, layout *mongo.Layout, id bsonx.Value) bsonx.Doc {
	filter, update := bsonx.Nested(bsonx.Get(statement, layout.Filter)), bsonx.Get(statement, layout.Update)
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
		return bsonx.WithPath(statement, layout.Update+"._id", id)
	case bsonx.Path(update.Data, "$set._id").Type != bsonx.TypeMissing:
		return statement
	}
	return bsonx.WithPath(statement, layout.Update+".$setOnInsert._id", id)
}

// maxSessions is how many sessions MongoDB keeps by default. Any older ones have expired.
const maxSessions = 1_000_000

type uuid [16]byte

// sharedSession stands for the session of the requests that were recorded without one. Ending it closes their cursors too.
var sharedSession = uuid{6: 0x40, 8: 0x80}

// sessions gives the recorded sessions fresh ids, and remembers those in use. It is safe for concurrent use.
type sessions struct {
	salt uuid
	mu   sync.Mutex
	// lsids holds the target's lsid for each recorded id.
	lsids *bounded.Table[uuid, bsonx.Value]
}

func newSessions() *sessions {
	s := &sessions{lsids: bounded.New[uuid, bsonx.Value](maxSessions)}
	rand.Read(s.salt[:])
	// The version and variant bits of a UUID stay as they are.
	s.salt[6] &= 0x0f
	s.salt[8] &= 0x3f
	return s
}

// replace returns the target's lsid for a recorded one. A malformed lsid stays, for the target to refuse.
func (s *sessions) replace(recorded bsonx.Value) bsonx.Value {
	if _, id, _ := bsonx.Get(bsonx.Nested(recorded), "id").BinaryOK(); len(id) >= len(uuid{}) {
		return s.lsid(uuid(id))
	}
	return recorded
}

func (s *sessions) lsid(recorded uuid) bsonx.Value {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lsids.Ensure(recorded, func() bsonx.Value {
		var id uuid
		subtle.XORBytes(id[:], recorded[:], s.salt[:])
		return bsonx.Object("id", bsonx.Binary(bson.TypeBinaryUUID, id[:]))
	})
}

func (s *sessions) all() (lsids []bsonx.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, lsid := range s.lsids.All() {
		lsids = append(lsids, lsid)
	}
	return lsids
}
