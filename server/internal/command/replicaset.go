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

var stateNames = map[state]string{primary: "PRIMARY", secondary: "SECONDARY", down: "(not reachable/healthy)"}

func (c *call) replSetGetStatus(node Node) error {
	e, s := c.engine, c.engine.set
	c.add("set", bsonx.String(node.SetName))
	c.add("date", bsonx.Date(e.now.UnixMilli()))
	c.add("myState", bsonx.Int32(int32(e.state)))
	c.add("term", bsonx.Int64(s.term))
	c.addAll(c.syncSource(e))
	c.add("heartbeatIntervalMillis", bsonx.Int64(heartbeatMillis))
	c.addInt("majorityVoteCount", s.quorum())
	c.addInt("writeMajorityCount", s.quorum())
	c.addInt("votingMembersCount", len(s.members))
	c.addInt("writableVotingMembersCount", len(s.members))
	committed, applied := e.horizon(), e.applied.Value()
	c.add("optimes", begin("lastCommittedOpTime", committed.Value()).Add("lastCommittedWallTime", dateOf(committed)).
		Add("readConcernMajorityOpTime", committed.Value()).Add("appliedOpTime", applied).Add("durableOpTime", applied).
		Add("writtenOpTime", applied).AddAll(wallTimes(e.applied)).Document())
	c.add("lastStableRecoveryTimestamp", committed.Stamp.Value())
	var members bsonx.Builder
	for _, m := range s.members {
		members.Push(c.memberStatus(m))
	}
	c.add("members", members.Array())
	return nil
}

func wallTimes(at mongo.OpTime) bsonx.Doc {
	return begin("lastAppliedWallTime", dateOf(at)).Add("lastDurableWallTime", dateOf(at)).Add("lastWrittenWallTime", dateOf(at)).Doc()
}

// hears reports whether the member that answers has heartbeats from another.
func (c *call) hears(m *Engine) bool { return m == c.engine || m.reachable() && c.engine.reachable() }

func (c *call) syncSource(m *Engine) bsonx.Doc {
	host, id := bsonx.String(""), -1
	if p := m.set.primary; p != nil && p != m && c.hears(m) && c.hears(p) {
		host, id = c.host(p.index), p.index
	}
	return begin("syncSourceHost", host).Add("syncSourceId", bsonx.Int32(int32(id))).Doc()
}

func (c *call) memberStatus(m *Engine) bsonx.Value {
	e, s := c.engine, c.engine.set
	health, shown, uptime, at, message := 1.0, m.state, e.now.Sub(m.started), m.applied, ""
	if !c.hears(m) {
		health, shown, uptime, at, message = 0, down, 0, mongo.OpTime{Term: -1}, "Error connecting to "+bsonx.Text(c.host(m.index))
	}
	b := begin("_id", bsonx.Int32(int32(m.index))).Add("name", c.host(m.index)).Add("health", bsonx.Double(health)).
		Add("state", bsonx.Int32(int32(shown))).Add("stateStr", bsonx.String(stateNames[shown])).Add("uptime", bsonx.Integer(int64(uptime.Seconds()))).
		Add("optime", at.Value()).Add("optimeDate", dateOf(at)).Add("optimeWritten", at.Value()).Add("optimeWrittenDate", dateOf(at)).AddAll(wallTimes(at))
	if now := bsonx.Date(e.now.UnixMilli()); m != e {
		b.Add("optimeDurable", at.Value()).Add("optimeDurableDate", dateOf(at)).Add("lastHeartbeat", now).Add("lastHeartbeatRecv", now).Add("pingMs", bsonx.Int64(0))
	}
	if b.AddAll(c.syncSource(m)).Add("infoMessage", bsonx.String("")); shown == primary {
		b.Add("electionTime", mongo.NewStamp(uint32(s.elected.Unix()), 1).Value()).Add("electionDate", bsonx.Date(s.elected.Unix()*1000))
	}
	if b.Add("configVersion", bsonx.Int32(1)).Add("configTerm", bsonx.Integer(s.term)); m == e {
		b.Add("self", bsonx.Bool(true))
	}
	return b.Add("lastHeartbeatMessage", bsonx.String(message)).Document()
}

const heartbeatMillis = 2000

func (c *call) replSetGetConfig(node Node) error {
	var members bsonx.Builder
	for i := range c.engine.set.members {
		members.Push(begin("_id", bsonx.Int32(int32(i))).Add("host", c.host(i)).Add("arbiterOnly", bsonx.Bool(false)).
			Add("buildIndexes", bsonx.Bool(true)).Add("hidden", bsonx.Bool(false)).Add("priority", bsonx.Double(1)).
			Add("tags", bsonx.Document(bsonx.Empty)).Add("secondaryDelaySecs", bsonx.Int64(0)).Add("votes", bsonx.Int32(1)).Document())
	}
	settings := begin("chainingAllowed", bsonx.Bool(true)).Add("heartbeatIntervalMillis", bsonx.Int32(heartbeatMillis)).
		Add("electionTimeoutMillis", bsonx.Integer(electionTimeout.Milliseconds())).Add("getLastErrorModes", bsonx.Document(bsonx.Empty)).
		Add("replicaSetId", bsonx.ObjectID(c.engine.set.id))
	c.add("config", begin("_id", bsonx.String(node.SetName)).Add("version", bsonx.Int32(1)).Add("term", bsonx.Integer(c.engine.set.term)).
		Add("members", members.Array()).Add("protocolVersion", bsonx.Int64(1)).Add("writeConcernMajorityJournalDefault", bsonx.Bool(true)).
		Add("settings", settings.Document()).Document())
	return nil
}

func (e *Engine) rollbackID() bsonx.Value { return bsonx.Int32(int32(1 + e.rollbacks)) }

func (c *call) replSetGetRBID(Node) error {
	c.add("rbid", c.engine.rollbackID())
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
