package command

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// Node is the server as the clients of one listener know it.
type Node struct {
	// SetName is empty for a standalone server.
	SetName string
	// Hosts are the host:port of each member.
	Hosts []string
	// LoginRequired keeps clients out even while there is no user.
	LoginRequired bool
}

// Conn is the state of one client connection. It runs one command at a time.
type Conn struct {
	Node
	// Context ends waits and long commands when the connection or the server closes.
	Context context.Context
	ID      int64
	// Client is the client's host:port.
	Client string
	// Streaming is set while a request is run again for an exhaust stream.
	Streaming bool
	// Waiting, if set, is called before a command waits.
	Waiting func()
	// Left reports whether the client can no longer be answered. Only a set that is rehearsing asks, from any goroutine.
	Left func() bool
	// Replies, if set, bounds the memory of large replies.
	Replies ReplyRoom

	application string
	// helloOK is set once the client has shown that it knows the newer names, and known is the last topology that it was sent.
	helloOK bool
	known   *view
	// user is who has logged in, and login the attempt under way. Either may be nil.
	user  *user
	login *login
}

func (conn *Conn) waiting() {
	if conn != nil && conn.Waiting != nil {
		conn.Waiting()
	}
}

// Traffic is what the network side counts for serverStatus.
type Traffic struct {
	// Allowed is how many connections may be open, over all listeners.
	Allowed                     atomic.Int64
	Open, Created, Rejected     atomic.Int64
	Requests, BytesIn, BytesOut atomic.Int64
}

// Traffic returns the engine's counters.
func (e *Engine) Traffic() *Traffic { return &e.traffic }

// node is the server as the caller knows it.
func (c *call) node() Node {
	if c.Conn == nil {
		return Node{SetName: "rs0"}
	}
	return c.Conn.Node
}

// host is the host:port of a member.
func (c *call) host(index int) bsonx.Value {
	if hosts := c.node().Hosts; hosts != nil {
		return bsonx.String(hosts[index])
	}
	return bsonx.String(fmt.Sprint("localhost:", 27017+index))
}

func (c *call) ownHost() bsonx.Value { return c.host(c.engine.index) }

// standalone reports whether the caller takes the server for no member of a replica set.
func (c *call) standalone() bool { return c.Conn != nil && c.Conn.SetName == "" }

// admit decides whether a parsed command from a connection may run. It needs
// no lock, so that a command held by a failpoint holds up no other.
func (c *call) admit() error {
	if c.Conn == nil {
		return nil
	}
	c.engine.operations.count(c.name, c.fields)
	if !c.is(mongo.BeforeLogin) && !c.engine.users.admit(c.Conn) {
		return errs.New(mongo.Unauthorized, "Command %s requires authentication", c.name)
	}
	if c.standalone() && present(c.TxnNumber) {
		return errs.New(mongo.IllegalOperation, "Transaction numbers are only allowed on a replica set member or mongos")
	}
	return c.failCommand()
}
