package command

import (
	"os"
	"runtime"
	"runtime/metrics"
	"sync/atomic"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// version is the release of MongoDB that the server answers as.
const version = "8.0.0"

func (c *call) ping() error { return nil }

func (c *call) buildInfo() error {
	c.add("version", bsonx.String(version))
	c.add("gitVersion", bsonx.String("mongosleuth"))
	c.add("modules", bsonx.Array())
	c.add("allocator", bsonx.String("system"))
	c.add("javascriptEngine", bsonx.String("none"))
	c.add("sysInfo", bsonx.String("deprecated"))
	c.add("versionArray", bsonx.Array(bsonx.Int32(8), bsonx.Int32(0), bsonx.Int32(0), bsonx.Int32(0)))
	c.add("bits", bsonx.Int32(64))
	c.add("debug", bsonx.Bool(false))
	c.add("maxBsonObjectSize", bsonx.Int32(bsonx.MaxSize))
	c.add("storageEngines", bsonx.Array(bsonx.String("inMemory")))
	return nil
}

func (c *call) hostInfo() error {
	c.add("system", begin("currentTime", bsonx.Date(c.engine.now.UnixMilli())).Add("hostname", c.ownHost()).
		Add("cpuAddrSize", bsonx.Int32(64)).Add("numCores", bsonx.Int32(int32(runtime.NumCPU()))).
		Add("cpuArch", bsonx.String(runtime.GOARCH)).Document())
	c.add("os", begin("type", bsonx.String(runtime.GOOS)).Document())
	c.add("extra", bsonx.Document(bsonx.Empty))
	return nil
}

// getCmdLineOpts does not show the real arguments, which are not mongod's.
func (c *call) getCmdLineOpts() error {
	var parsed bsonx.Builder
	if name := c.node().SetName; name != "" {
		parsed.Add("replication", begin("replSet", bsonx.String(name)).Document())
	}
	if c.engine.users.exist() {
		parsed.Add("security", begin("authorization", bsonx.String("enabled")).Document())
	}
	parsed.Add("setParameter", begin("enableTestCommands", bsonx.String("1")).Document())
	c.add("argv", bsonx.Array(bsonx.String("mongosleuth"), bsonx.String("serve")))
	c.add("parsed", parsed.Document())
	return nil
}

// getLog shows empty logs, as the server keeps none.
func (c *call) getLog() error {
	switch name := bsonx.Text(c.arg); name {
	case "*":
		c.add("names", bsonx.Array(bsonx.String("global"), bsonx.String("startupWarnings")))
	case "global", "startupWarnings":
		c.add("totalLinesWritten", bsonx.Int32(0))
		c.add("log", bsonx.Array())
	default:
		return errs.New(mongo.OperationFailed, "No log named '%s'", name)
	}
	return nil
}

func (c *call) whatsMyURI() error {
	if c.Conn != nil {
		c.add("you", bsonx.String(c.Conn.Client))
	}
	return nil
}

// totals are what the engine has counted under its lock.
type totals struct {
	ttlPasses, expired             int64
	cursorsOpened, cursorsTimedOut int64
	committed, aborted             int64
}

// operations counts commands from connections, and each statement of a write.
type operations struct {
	insert, query, update, delete, getMore, command atomic.Int64
}

func (o *operations) count(name string, f fields) {
	switch name {
	case "insert":
		o.insert.Add(int64(bsonx.Len(f.doc("documents"))))
	case "find":
		o.query.Add(1)
	case "update":
		o.update.Add(int64(bsonx.Len(f.doc("updates"))))
	case "delete":
		o.delete.Add(int64(bsonx.Len(f.doc("deletes"))))
	case "getMore":
		o.getMore.Add(1)
	default:
		o.command.Add(1)
	}
}

func counter(n *atomic.Int64) bsonx.Value { return bsonx.Int64(n.Load()) }

func (c *call) serverStatus() error {
	e, node := c.engine, c.node()
	uptime := e.now.Sub(e.started)
	c.add("host", c.ownHost())
	c.add("version", bsonx.String(version))
	c.add("process", bsonx.String("mongod"))
	c.add("pid", bsonx.Int64(int64(os.Getpid())))
	c.add("uptime", bsonx.Double(float64(uptime.Milliseconds()/1000)))
	c.add("uptimeMillis", bsonx.Int64(uptime.Milliseconds()))
	c.add("uptimeEstimate", bsonx.Int64(uptime.Milliseconds()/1000))
	c.add("localTime", bsonx.Date(e.now.UnixMilli()))
	section := func(name string, content *bsonx.Builder) {
		if !c.fields.has(name) || c.fields.bool(name) {
			c.add(name, content.Document())
		}
	}
	t, o := &e.traffic, &e.operations
	section("connections", begin("current", bsonx.Integer(t.Open.Load())).Add("available", bsonx.Integer(t.Allowed.Load()-t.Open.Load())).
		Add("totalCreated", bsonx.Integer(t.Created.Load())).Add("rejected", bsonx.Integer(t.Rejected.Load())))
	section("network", begin("bytesIn", counter(&t.BytesIn)).
		Add("bytesOut", counter(&t.BytesOut)).Add("numRequests", counter(&t.Requests)))
	section("opcounters", begin("insert", counter(&o.insert)).Add("query", counter(&o.query)).
		Add("update", counter(&o.update)).Add("delete", counter(&o.delete)).
		Add("getmore", counter(&o.getMore)).Add("command", counter(&o.command)))
	if v := e.view.Load(); node.SetName != "" {
		section("repl", begin("topologyVersion", v.version()).AddAll(c.role(v, "isWritablePrimary")).Add("rbid", e.rollbackID()))
	}
	section("storageEngine", begin("name", bsonx.String("inMemory")).Add("supportsCommittedReads", bsonx.Bool(true)).
		Add("supportsSnapshotReadConcern", bsonx.Bool(true)).Add("readOnly", bsonx.Bool(false)).Add("persistent", bsonx.Bool(false)))
	section("mem", memory())
	sum, open := e.totals, int64(len(e.transactions))
	section("transactions", begin("currentOpen", bsonx.Int64(open)).Add("totalAborted", bsonx.Int64(sum.aborted)).
		Add("totalCommitted", bsonx.Int64(sum.committed)).Add("totalStarted", bsonx.Int64(open+sum.aborted+sum.committed)))
	cursors := begin("timedOut", bsonx.Int64(sum.cursorsTimedOut)).Add("totalOpened", bsonx.Int64(sum.cursorsOpened)).
		Add("open", begin("total", bsonx.Int64(int64(len(e.cursors)))).Document())
	ttl := begin("deletedDocuments", bsonx.Int64(sum.expired)).Add("passes", bsonx.Int64(sum.ttlPasses))
	section("metrics", begin("cursor", cursors.Document()).Add("ttl", ttl.Document()))
	return nil
}

// memory reports, in MiB, what the Go runtime has mapped and how much of that it holds.
func memory() *bsonx.Builder {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	mapped, released := int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64())
	return begin("bits", bsonx.Int32(64)).Add("resident", bsonx.Integer((mapped-released)>>20)).
		Add("virtual", bsonx.Integer(mapped>>20)).Add("supported", bsonx.Bool(true))
}
