package command

import (
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// maxWireVersion is that of MongoDB 8.0.
const maxWireVersion = 25

// hello answers hello and isMaster. Drivers add fields to it freely, so none is refused.
func (c *call) hello() error {
	known, err := c.awaitTopologyChange()
	if err != nil {
		return err
	}
	now, v := c.engine.clock(), c.engine.view.Load()
	if known != nil && v.draining != nil && known.process == v.process && known.counter < v.draining.counter {
		v = v.draining
	}
	if c.fields.bool("helloOk") {
		c.add("helloOk", bsonx.Bool(true))
	}
	c.add("topologyVersion", v.version())
	if c.name == "hello" {
		c.addAll(c.role(v, "isWritablePrimary"))
	} else {
		c.addAll(c.role(v, "ismaster"))
	}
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
		c.Conn.known = v
		c.negotiate()
	}
	return nil
}

// role says what the server is, and in which replica set. Whether it takes writes goes by the name given.
func (c *call) role(v *view, writable string) bsonx.Doc {
	var b, hosts bsonx.Builder
	if c.standalone() {
		return b.Add(writable, bsonx.Bool(v.writable)).Doc()
	}
	for i := range c.engine.set.members {
		hosts.Push(c.host(i))
	}
	b.Add("hosts", hosts.Array()).Add("setName", bsonx.String(c.node().SetName)).Add("setVersion", bsonx.Int32(1)).
		Add(writable, bsonx.Bool(v.writable)).Add("secondary", bsonx.Bool(v.state == secondary))
	if v.primary >= 0 {
		b.Add("primary", c.host(v.primary))
	}
	if b.Add("me", c.ownHost()); v.primary == c.engine.index {
		b.Add("electionId", bsonx.ObjectID(mongo.ElectionID(v.term)))
	}
	applied, committed := c.engine.shown.get()
	if v.applied.Stamp != 0 {
		applied, committed = v.applied, v.committed
	}
	return b.Add("lastWrite", begin("opTime", applied.Value()).Add("lastWriteDate", dateOf(applied)).
		Add("majorityOpTime", committed.Value()).Add("majorityWriteDate", dateOf(committed)).Document()).Doc()
}

// dateOf is the second in which an entry was written.
func dateOf(at mongo.OpTime) bsonx.Value { return bsonx.Date(at.Stamp.Sub(0).Milliseconds()) }

// negotiate answers what a client offers and asks in its first hello.
func (c *call) negotiate() {
	c.Conn.helloOK = c.Conn.helloOK || c.fields.bool("helloOk")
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

// awaitTopologyChange holds a streaming hello until there is news for its client, or its time is up. It returns the view that the client knows, if any.
func (c *call) awaitTopologyChange() (*view, error) {
	version, limit := c.fields.doc("topologyVersion"), c.fields.int("maxAwaitTimeMS")
	switch {
	case version == nil && !c.fields.has("maxAwaitTimeMS"):
		return nil, nil
	case version == nil:
		return nil, errs.New(31368, "A request with 'maxAwaitTimeMS' must include a 'topologyVersion'")
	case !c.fields.has("maxAwaitTimeMS"):
		return nil, errs.New(31368, "A request with a 'topologyVersion' must include 'maxAwaitTimeMS'")
	case limit < 0:
		return nil, errs.New(31373, "maxAwaitTimeMS must be a non-negative integer")
	case c.Conn == nil:
		return nil, nil
	}
	now, known := c.engine.view.Load(), c.Conn.known
	if !c.Conn.Streaming {
		known = &view{counter: bsonx.Clamp(bsonx.Get(version, "counter"))}
		copy(known.process[:], bsonx.Get(version, "processId").Data)
	}
	switch {
	case known.process != now.process || known.counter < now.counter:
		return known, nil
	case known.counter > now.counter:
		return nil, errs.New(31382, "Received a topology version with counter: %d which is greater than the server topology version counter: %d", known.counter, now.counter)
	}
	return known, c.sleep(limit, now.changed)
}

// sleep holds a command that has a connection and does not have the engine's lock. A channel may end it early.
func (c *call) sleep(milliseconds int64, early <-chan struct{}) error {
	c.Conn.waiting()
	select {
	case <-time.After(duration(milliseconds, time.Millisecond)):
	case <-early:
	case <-c.Conn.Context.Done():
	}
	return c.interrupted()
}
