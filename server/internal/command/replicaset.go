package command

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// member is the server as a member of its replica set.
func (c *call) member() (Node, error) {
	if c.standalone() {
		return Node{}, errs.New(mongo.NoReplicationEnabled, "not running with --replSet")
	}
	return c.node(), nil
}

func (c *call) replSetGetStatus(node Node) error {
	e := c.engine
	now, optime := bsonx.Date(e.now.UnixMilli()), opTime(e.store.Time().Value())
	c.add("set", bsonx.String(node.SetName))
	c.add("date", now)
	c.add("myState", bsonx.Int32(1))
	c.add("term", bsonx.Int64(1))
	c.add("syncSourceHost", bsonx.String(""))
	c.add("syncSourceId", bsonx.Int32(-1))
	c.add("heartbeatIntervalMillis", bsonx.Int64(2000))
	for _, name := range []string{"majorityVoteCount", "writeMajorityCount", "votingMembersCount", "writableVotingMembersCount"} {
		c.add(name, bsonx.Int32(1))
	}
	c.add("optimes", begin("lastCommittedOpTime", optime).Add("readConcernMajorityOpTime", optime).
		Add("appliedOpTime", optime).Add("durableOpTime", optime).Add("writtenOpTime", optime).Document())
	c.add("members", bsonx.Array(begin("_id", bsonx.Int32(0)).Add("name", bsonx.String(node.Host)).
		Add("health", bsonx.Double(1)).Add("state", bsonx.Int32(1)).Add("stateStr", bsonx.String("PRIMARY")).
		Add("uptime", bsonx.Integer(int64(e.now.Sub(e.started).Seconds()))).Add("optime", optime).Add("optimeDate", now).
		Add("electionDate", bsonx.Date(e.started.UnixMilli())).Add("configVersion", bsonx.Int32(1)).
		Add("configTerm", bsonx.Int32(1)).Add("self", bsonx.Bool(true)).Document()))
	return nil
}

func (c *call) replSetGetConfig(node Node) error {
	member := begin("_id", bsonx.Int32(0)).Add("host", bsonx.String(node.Host)).Add("arbiterOnly", bsonx.Bool(false)).
		Add("buildIndexes", bsonx.Bool(true)).Add("hidden", bsonx.Bool(false)).Add("priority", bsonx.Double(1)).
		Add("tags", bsonx.Document(bsonx.Empty)).Add("secondaryDelaySecs", bsonx.Int64(0)).Add("votes", bsonx.Int32(1))
	c.add("config", begin("_id", bsonx.String(node.SetName)).Add("version", bsonx.Int32(1)).Add("term", bsonx.Int32(1)).
		Add("members", bsonx.Array(member.Document())).Add("protocolVersion", bsonx.Int64(1)).Document())
	return nil
}

// replSetInitiate gives the answer that start-up scripts take to mean that all is ready.
func (c *call) replSetInitiate(Node) error {
	return errs.New(mongo.AlreadyInitialized, "already initialized")
}

func (c *call) getDefaultRWConcern() error {
	c.add("defaultReadConcern", begin("level", bsonx.String("local")).Document())
	c.add("defaultWriteConcern", begin("w", bsonx.String("majority")).Add("wtimeout", bsonx.Int32(0)).Document())
	c.add("defaultWriteConcernSource", bsonx.String("implicit"))
	c.add("defaultReadConcernSource", bsonx.String("implicit"))
	return nil
}
