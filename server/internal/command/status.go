package command

import (
	"runtime"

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
	c.add("system", begin("currentTime", bsonx.Date(c.engine.now.UnixMilli())).Add("hostname", bsonx.String(c.node().Host)).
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
