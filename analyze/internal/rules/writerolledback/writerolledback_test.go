package writerolledback_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const w1 = `, "writeConcern": {"w": 1}`

func inserts(concern string) func(*ruletest.Set) {
	return func(s *ruletest.Set) {
		c := s.Join("checkout", 1)
		for id := range 10 {
			s.Wait(time.Second)
			s.Write(c, 1, fmt.Sprintf(`{"insert": "orders", "documents": [{"_id": %d}]%s}`, id, concern), `"n": 1`)
		}
	}
}

// partition has the primary take writes alone and step down. Then the steps follow.
func partition(write func(*ruletest.Set), steps ...func(*ruletest.Set)) func(*wiretest.Script) {
	return func(script *wiretest.Script) {
		s := ruletest.NewSet(script)
		s.Write(s.Join("checkout", 1), 1, `{"insert": "orders", "documents": [{"_id": "kept"}]`+w1+`}`, `"n": 1`)
		s.Replicate(1)
		s.Wait(6 * time.Second)
		write(s)
		s.Depose()
		s.Poll(time.Second, 1, 2, 3)
		for _, step := range steps {
			step(s)
		}
	}
}

func elect(s *ruletest.Set)    { s.Elect() }
func stream(s *ruletest.Set)   { s.Streams = true }
func catchUp(s *ruletest.Set)  { s.Replicate(1) }
func stayAway(s *ruletest.Set) { s.Poll(5*time.Second, 1) }

func moveBack(s *ruletest.Set) {
	s.Members[1].Last, s.Members[1].Leader = s.Members[3].Last, 2
	s.Show(1)
}

// rejoin has the former primary show an entry of the new term, so many changes of state later.
func rejoin(changes int) func(*ruletest.Set) {
	return func(s *ruletest.Set) {
		s.Wait(5 * time.Second)
		m := &s.Members[1]
		m.Last, m.Leader, m.Version = s.Members[2].Last, 2, m.Version+changes
		s.Show(1)
	}
}

func hangUp(s *ruletest.Set) { s.Join("checkout", 1).Close(wire.Server) }

func read(member, id int, document string) func(*ruletest.Set) {
	return func(s *ruletest.Set) {
		s.Wait(2 * time.Second)
		s.Join("checkout", member).Send(`{"find": "orders", "filter": {"_id": %d}}`, id).Batch(0, "%s", document)
	}
}

func summary(kept ruletest.Entry, inserts int64, namespace string) wire.Notice {
	common := mongo.OpTime{Term: 1, Stamp: mongo.NewStamp(uint32(kept.Seconds), uint32(kept.Increment))}
	return wire.Notice{Kind: wire.RolledBack, Rollback: &wire.Rollback{
		Common: common, Last: mongo.OpTime{Term: 1, Stamp: common.Stamp + 1}, Folder: "/data/rollback",
		Counts: map[string]int64{"insert": inserts}, Namespaces: []mongo.Namespace{mongo.ParseNamespace(namespace)},
	}}
}

func logged(s *ruletest.Set) {
	ruletest.Log(s.Script, 1, summary(s.Members[3].Last, 25, "shop.orders"))
}

func mixed(s *ruletest.Set) {
	a, b := s.Join("checkout", 1), s.Join("billing", 1)
	s.Write(a, 1, `{"insert": "orders", "documents": [{"_id": 1}, {"_id": 2}, {"_id": 3}], "ordered": false`+w1+`}`,
		`"n": 2, "writeErrors": [{"index": 1, "code": 11000}]`)
	s.Write(b, 1, `{"update": "bills", "updates": [{"q": {"due": 1}, "u": {"$set": {"a": 1}}}]`+w1+`}`, `"n": 1, "nModified": 1`)
	s.Write(b, 1, `{"update": "bills", "updates": [{"q": {"_id": 9}, "u": {"$set": {"a": 1}}}]`+w1+`}`, `"n": 0, "nModified": 0`)
	s.Write(b, 1, `{"delete": "bills", "deletes": [{"q": {"_id": 4}, "limit": 1}]`+w1+`}`, `"n": 1`)
}

func transactions(s *ruletest.Set) {
	c := s.Join("checkout", 1)
	for number, end := range []string{"commitTransaction", "abortTransaction"} {
		txn := fmt.Sprintf(`"lsid": {"id": {"$binary": {"base64": "AAAAAAAAAAAAAAAAAAAAAQ==", "subType": "04"}}}, "txnNumber": {"$numberLong": "%d"}, "autocommit": false`, number+1)
		s.Write(c, 1, `{"insert": "orders", "documents": [{"_id": 1}, {"_id": 2}], "startTransaction": true, `+txn+`}`, `"n": 2`)
		s.Write(c, 1, `{"`+end+`": 1, "$db": "admin", `+txn+w1+`}`, `"ok": 1`)
	}
}

func TestWriteRolledBack(t *testing.T) {
	ruletest.Check(t, "write-rolled-back", []ruletest.Scenario{
		{
			Name: "a member's last write moves back", Play: partition(inserts(w1), elect, moveBack), Want: "error 10 undone",
			Says: "10 inserts that 10.0.0.5 (checkout) was told had succeeded are gone. 10.0.0.1:27017 acknowledged them with w:1 while it could not reach a majority",
		},
		{Name: "the new primary lacks them", Play: partition(inserts(w1), stream, elect), Want: "error 10 undone", Says: "10.0.0.2:27017 took over without them"},
		{Name: "a log counts more", Play: partition(inserts(w1), elect, logged), Want: "error 10 undone", Says: "The log counts 25 changes"},
		{Name: "a later read lacks one", Play: partition(inserts(w1), elect, read(2, 4, "")), Want: "error 10 undone", Says: "6 of them for certain"},
		{Name: "a default that does not wait", Play: partition(inserts(""), elect, moveBack), Want: "error 10 undone", Says: "the default write concern"},
		{Name: "several clients and kinds", Play: partition(mixed, elect, moveBack), Want: "error 4 undone", Says: "4 writes (2 inserts, 1 delete and 1 update)"},
		{Name: "a retry of an earlier write", Want: "error 10 undone", Play: partition(func(s *ruletest.Set) {
			s.Write(s.Join("checkout", 1), 1, `{"insert": "orders", "documents": [{"_id": "kept"}]`+w1+`}`, `"n": 1, "retriedStmtIds": [0]`)
			inserts(w1)(s)
		}, elect, moveBack)},
		{Name: "a committed transaction", Play: partition(transactions, elect, moveBack), Want: "error 2 undone"},
		{Name: "the old primary stays cut off", Play: partition(inserts(w1), elect, stayAway), Want: "warning 10 at-risk", Says: "probably gone"},
		{Name: "a rollback between two hellos", Play: partition(inserts(w1), elect, hangUp, rejoin(3)), Want: "warning 10 at-risk", Says: "rolled back when it rejoined"},
		{Name: "the same, seen at the old primary alone", Want: "warning 10 at-risk", Play: partition(inserts(w1), hangUp, func(s *ruletest.Set) {
			s.Members[2].Last = ruletest.Entry{Term: 2, Seconds: s.Now().Unix() + 1}
		}, rejoin(3))},
		{Name: "other changes between two hellos", Play: partition(inserts(w1), elect, rejoin(3)), Want: "info 10 at-risk"},
		{Name: "no proof", Play: partition(inserts(w1), elect), Want: "info 10 at-risk"},
		{Name: "a secondary lacks one", Play: partition(inserts(w1), elect, read(3, 4, "")), Want: "info 10 at-risk"},
		{Name: "a crash", Want: "warning 10 at-risk", Says: "before it went down", Play: func(script *wiretest.Script) {
			s := ruletest.NewSet(script)
			inserts(w1)(s)
			s.Crash()
			s.Poll(10*time.Second, 2, 3)
			s.Elect()
		}},
		{Name: "a log alone", Want: "warning 3 undone", Says: "/data/rollback", Play: func(s *wiretest.Script) {
			ruletest.Log(s, 1, summary(ruletest.Entry{Seconds: 1}, 3, "shop.orders"))
		}},

		{Name: "the new primary catches up", Play: partition(inserts(w1), catchUp, stream, elect), Status: analyze.Checked},
		{Name: "the old primary rejoins without a rollback", Play: partition(inserts(w1), elect, hangUp, rejoin(1))},
		{Name: "a later read has the last", Play: partition(inserts(w1), elect, read(2, 9, `{"_id": 9}`))},
		{Name: "majority writes", Play: partition(inserts(`, "writeConcern": {"w": "majority"}`), elect)},
		{Name: "two of three", Play: partition(inserts(`, "writeConcern": {"w": 2}`), elect, stayAway)},
		{Name: "the implicit default", Play: partition(inserts(""), elect, stayAway)},
		{Name: "no failover", Play: func(s *wiretest.Script) { inserts(w1)(ruletest.NewSet(s)) }},
		{Name: "only the server's own writes", Play: func(s *wiretest.Script) {
			ruletest.Log(s, 1, summary(ruletest.Entry{Seconds: 1}, 3, "config.system.sessions"))
		}},
		{Name: "a standalone server", Status: analyze.Checked, Play: func(s *wiretest.Script) { ruletest.Work(s.Connect(ruletest.App)) }},
		{Name: "a router", Status: analyze.Unchecked, Play: func(s *wiretest.Script) {
			ruletest.Work(s.Connect(wiretest.Client{Hello: `{"isWritablePrimary": true, "msg": "isdbgrid"}`}))
		}},
	})
}
