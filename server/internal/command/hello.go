package command

import (
	"bytes"
	"math"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// maxWireVersion is that of MongoDB 8.0.
const maxWireVersion = 25

// electionID is that of the first term, which is the only one.
var electionID = [12]byte{0x7f, 0xff, 0xff, 0xff, 11: 1}

// hello answers hello and isMaster. Drivers add fields to it freely, so none is refused.
func (c *call) hello() error {
	if err := c.awaitTopologyChange(); err != nil {
		return err
	}
	now := c.engine.clock()
	if c.fields.bool("helloOk") {
		c.add("helloOk", bsonx.Bool(true))
	}
	c.add("topologyVersion", new(bsonx.Builder).
		Add("processId", bsonx.ObjectID(c.engine.processID)).Add("counter", bsonx.Int64(0)).Document())
	c.addRole(now)
	c.add("maxBsonObjectSize", bsonx.Int32(bsonx.MaxSize))
	c.add("maxMessageSizeBytes", bsonx.Int32(wire.MaxMessageSize))
	c.add("maxWriteBatchSize", bsonx.Int32(100_000))
	c.add("localTime", bsonx.Date(now.UnixMilli()))
	c.add("logicalSessionTimeoutMinutes", bsonx.Int32(30))
	if c.Conn != nil {
		c.add("connectionId", bsonx.Integer(c.Conn.ID))
	}
	c.add("minWireVersion", bsonx.Int32(0))
	c.add("maxWireVersion", bsonx.Int32(maxWireVersion))
	c.add("readOnly", bsonx.Bool(false))
	if c.Conn != nil {
		c.negotiate()
	}
	return nil
}

// addRole says that the server is a primary, and of which replica set.
func (c *call) addRole(now time.Time) {
	if c.name == "hello" {
		c.add("isWritablePrimary", bsonx.Bool(true))
	} else {
		c.add("ismaster", bsonx.Bool(true))
	}
	node := c.node()
	if node.SetName == "" {
		return
	}
	host := bsonx.String(node.Host)
	c.add("hosts", bsonx.Array(host))
	c.add("setName", bsonx.String(node.SetName))
	c.add("setVersion", bsonx.Int32(1))
	c.add("secondary", bsonx.Bool(false))
	c.add("primary", host)
	c.add("me", host)
	c.add("electionId", bsonx.ObjectID(electionID))
	// Drivers judge staleness by this, and an idle primary writes no-ops to keep it recent.
	optime, date := opTime(bsonx.Timestamp(uint32(now.Unix()), 0)), bsonx.Date(now.Unix()*1000)
	c.add("lastWrite", begin("opTime", optime).Add("lastWriteDate", date).
		Add("majorityOpTime", optime).Add("majorityWriteDate", date).Document())
}

func opTime(timestamp bsonx.Value) bsonx.Value {
	return begin("ts", timestamp).Add("t", bsonx.Int64(1)).Document()
}

// negotiate answers what a client offers and asks in its first hello.
func (c *call) negotiate() {
	if client := c.fields.doc("client"); client != nil {
		c.Conn.application = mongo.ReadClientInfo(client).Application
	}
	var shared bsonx.Builder
	for _, name := range bsonx.Fields(c.fields.doc("compression")) {
		if compressor, ok := wire.CompressorNamed(bsonx.Text(name)); ok && compressor > wire.Noop {
			shared.Push(name)
		}
	}
	if shared.Len() > 0 {
		c.add("compression", shared.Array())
	}
	if db, name, ok := strings.Cut(c.fields.text("saslSupportedMechs"), "."); ok {
		if u := c.engine.users.find(db, name); u != nil {
			c.add("saslSupportedMechs", u.mechanisms())
		}
	}
	// If this fails, the client goes on to log in the ordinary way.
	if start := c.fields.doc("speculativeAuthenticate"); start != nil {
		if reply, err := c.beginLogin(bsonx.Text(bsonx.Get(start, "db")), start); err == nil {
			c.add("speculativeAuthenticate", bsonx.Document(reply))
		}
	}
}

// awaitTopologyChange holds a streaming hello. Nothing ever changes, so that is
// for all of its time, unless the client's knowledge is of another process.
func (c *call) awaitTopologyChange() error {
	known, limit := c.fields.doc("topologyVersion"), c.fields.int("maxAwaitTimeMS")
	switch {
	case known == nil && !c.fields.has("maxAwaitTimeMS"):
		return nil
	case known == nil:
		return errs.New(31368, "A request with 'maxAwaitTimeMS' must include a 'topologyVersion'")
	case !c.fields.has("maxAwaitTimeMS"):
		return errs.New(31368, "A request with a 'topologyVersion' must include 'maxAwaitTimeMS'")
	case limit < 0:
		return errs.New(31373, "maxAwaitTimeMS must be a non-negative integer")
	case c.Conn == nil:
		return nil
	case !c.Conn.Streaming && !bytes.Equal(bsonx.Get(known, "processId").Data, c.engine.processID[:]):
		return nil
	}
	return c.sleep(limit)
}

// sleep holds a command that has a connection and does not have the engine's lock.
func (c *call) sleep(milliseconds int64) error {
	c.Conn.waiting()
	select {
	case <-time.After(time.Duration(min(milliseconds, math.MaxInt32)) * time.Millisecond):
	case <-c.Conn.Context.Done():
	}
	return c.interrupted()
}
