//go:build integration

package restore

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/poll"
	"github.com/mongosleuth/mongosleuth/internal/testutil/testcert"
)

func TestExpiryHidesNoLoss(t *testing.T) {
	// The monitors are on, but do not sweep while the test runs.
	idle := []string{"--setParameter", "ttlMonitorSleepSecs=100000"}
	source, target := connect(t, mongotest.Standalone(t, idle...).URI()), connect(t, mongotest.Standalone(t, idle...).URI())
	now, old := date(0), date(48*time.Hour)
	ttl := func(more string) string {
		return createIndex("c", `"name": "t", "key": {"a.at": 1}, "expireAfterSeconds": 3600`+more)
	}
	const folded = `, "partialFilterExpression": {"s": "DONE"}, "collation": {"locale": "en", "strength": 2}`
	series := `{"create": "c", "timeseries": {"timeField": "at", "metaField": "k"}`
	kinds := map[string]struct {
		setup         []string
		live, overdue string
	}{
		"plain":   {[]string{ttl("")}, `"a": {"at": ` + now + `}`, `"a": {"at": ` + old + `}`},
		"undated": {[]string{ttl(`, "sparse": true`)}, `"b": 1`, `"a": {"at": ` + old + `}`},
		"arrays":  {[]string{ttl("")}, `"a": [{"at": [` + now + `, 5, [` + old + `]]}]`, `"a": [{"at": ` + now + `}, {"at": [` + old + `]}]`},
		"partial": {[]string{ttl(folded)}, `"s": "open", "a": {"at": ` + old + `}`, `"s": "done", "a": {"at": ` + old + `}`},
		"collations": {
			[]string{ttl(folded), createIndex("c", `"name": "u", "key": {"b": 1}, "expireAfterSeconds": 0, "partialFilterExpression": {"s": "x"}`)},
			`"s": "X", "b": ` + old, `"s": "x", "b": ` + old,
		},
		"capped":    {[]string{`{"create": "c", "capped": true, "size": 100000}`, ttl("")}, `"a": {"at": ` + now + `}`, `"a": {"at": ` + old + `}`},
		"clustered": {[]string{`{"create": "c", "clusteredIndex": {"key": {"_id": 1}, "unique": true}, "expireAfterSeconds": 3600}`}, `"_id": {"$date": {"$numberLong": "900000000000%d"}}`, `"_id": {"$date": {"$numberLong": "%d"}}`},
		"series":    {[]string{series + `, "expireAfterSeconds": 3600}`}, `"at": ` + now, `"at": ` + old},
		"seriesTTL": {[]string{series + `}`, createIndex("c", `"name": "t", "key": {"at": 1}, "expireAfterSeconds": 60, "partialFilterExpression": {"k.live": false}`)}, `"at": ` + old, `"at": ` + old},
	}
	for db, kind := range kinds {
		source.do(db, kind.setup...)
		source.insert(db, "c", 10, `{"k": {"live": true, "n": %d}, `+kind.live+`}`)
		source.insert(db, "c", 10, `{"k": {"live": false, "n": %d}, `+kind.overdue+`}`)
	}
	dump := source.dump()
	target.restore(dump)
	for db := range kinds {
		t.Run(db, func(t *testing.T) {
			both := func(want string) {
				t.Helper()
				expect(t, dump, target.uri, want, db)
				expect(t, source.uri, target.uri, want, db)
			}
			both("")
			target.remove(db, "c", `{"k.live": false, "k.n": {"$lt": 5}}`)
			both("")
			target.remove(db, "c", `{"k.live": true, "k.n": 3}`)
			both("error documents-missing")
			target.remove(db, "c", `{}`)
			both("error documents-missing")
		})
	}
	if result := run(t, dump, target.uri, Options{Timeout: 1}); outcome(result) != "unjudged" || !strings.Contains(result.Unfinished, "--timeout") {
		t.Errorf("without time to count: %v %s", result.Findings, result.Unfinished)
	}
}

func TestSweepingIsNoLoss(t *testing.T) {
	mongod := connect(t, mongotest.Standalone(t, "--setParameter", "ttlMonitorSleepSecs=1").URI())
	h := held{indexes: `{"name": "t", "key": {"at": 1}, "expireAfterSeconds": 0}`}
	for i := range 3000 {
		h.documents = append(h.documents, fmt.Sprintf(`{"_id": %d, "at": {"$date": {"$numberLong": "%d"}}}`, i, time.Now().UnixMilli()+int64(i)))
	}
	dump := h.dump(t)
	mongod.restore(dump)
	poll.Until(t, "the last document to expire", func() bool {
		return *expect(t, dump, mongod.uri, "").Collections[0].Actual.Documents == 0
	})
}

func TestMapsAreLearntFromAServer(t *testing.T) {
	mongod, want := connect(t, mongotest.Standalone(t).URI()), tenants()
	mongod.restore(want.dump(t))
	mongod.do("shop", `{"collMod": "c", "index": {"name": "tenants.hooli.since_1", "hidden": true}}`)
	for _, expected := range []string{"", mongod.uri, held{indexes: want.indexes}.dump(t)} {
		if _, text := redacted(t, expected, mongod.uri, "hooli", "alice"); !strings.Contains(text, ".since_1") {
			t.Errorf("too little is shown: %s", text)
		}
	}
}

func TestStaleEstimates(t *testing.T) {
	dir := t.TempDir()
	start := func() (*mongotest.Process, peer) {
		process := mongotest.Start(t, "mongod", "--dbpath", dir, "--wiredTigerCacheSizeGB", "0.25")
		return process, connect(t, process.URI())
	}
	process, mongod := start()
	mongod.insert("fewer", "c", 100, `{"_id": %d}`)
	mongod.insert("whole", "c", 100, `{"_id": %d}`)
	mongod.do("admin", `{"fsync": 1}`)
	mongod.insert("whole", "c", 50, `{"_id": "%d"}`)
	dump := mongod.dump()
	mongod.do("fewer", `{"delete": "c", "deletes": [{"q": {"_id": 7}, "limit": 1}], "writeConcern": {"j": true}}`)
	process.Kill()
	_, mongod = start()
	for _, c := range run(t, "", mongod.uri, Options{}).Collections {
		if *c.Actual.Documents != 100 {
			t.Logf("the estimate of %s is %d, and so not stale", c.Namespace, *c.Actual.Documents)
		}
	}
	expect(t, dump, mongod.uri, "", "whole")
	expect(t, dump, mongod.uri, "error documents-missing", "fewer")
}

func TestAccountsFunctionsAndPrivileges(t *testing.T) {
	address := mongotest.Standalone(t, "--auth").Addr
	login := func(user string) string { return "mongodb://" + user + ":secret@" + address + "/?authSource=admin" }
	connect(t, "mongodb://"+address).do("admin", `{"createUser": "root", "pwd": "secret", "roles": ["root"]}`)
	root := connect(t, login("root"))
	root.do("admin",
		`{"createUser": "shop", "pwd": "secret", "roles": [{"role": "read", "db": "shop"}]}`,
		`{"createUser": "any", "pwd": "secret", "roles": ["readAnyDatabase"]}`,
		`{"createUser": "backup", "pwd": "secret", "roles": ["backup", "readAnyDatabase"]}`,
		`{"createRole": "lister", "roles": [], "privileges": [{"resource": {"db": "crm", "collection": ""}, "actions": ["listCollections", "listIndexes"]}]}`,
		`{"createUser": "lister", "pwd": "secret", "roles": ["lister"]}`)
	root.do("shop",
		`{"createRole": "clerk", "roles": [], "privileges": [{"resource": {"db": "shop", "collection": "c"}, "actions": ["find", "insert"]}]}`,
		`{"createUser": "app", "pwd": "secret", "roles": ["clerk", "read"]}`,
		`{"insert": "system.js", "documents": [{"_id": "f", "value": {"$code": "function() { return 1 }"}}]}`,
		createIndex("c", `"name": "a", "key": {"a": 1}`), `{"create": "series", "timeseries": {"timeField": "at"}}`)
	root.insert("shop", "series", 3, `{"at": `+date(0)+`}`)
	root.insert("crm", "c", 3, `{"_id": %d}`)
	root.insert("admin", "settings", 3, `{"_id": %d}`)
	whole, one, archive := root.dump(), root.dump("--db", "shop", "--dumpDbUsersAndRoles", "--gzip"), filepath.Join(t.TempDir(), "archive")
	mongotest.Run(t, "mongodump", "--uri", root.uri, "--db", "shop", "--dumpDbUsersAndRoles", "--archive="+archive)

	for _, c := range []struct{ expected, user, namespaces, want string }{
		{whole, "shop", "shop", ""},
		{whole, "shop", "shop crm", "not authorised to read crm: grant the role read on crm"},
		{whole, "lister", "crm", "grant the role read on crm"},
		{whole, "any", "", "grant the role backup"},
		{one, "shop", "", "grant the role backup"},
		{whole, "backup", "", ""},
		{login("shop"), "root", "", "grant the role readAnyDatabase"},
		{login("shop"), "root", "shop", ""},
		{login("any"), "root", "", "grant the role backup"},
		{login("backup"), "root", "", ""},
	} {
		want := map[bool]string{true: "unfinished"}[c.want != ""]
		if got := expect(t, c.expected, login(c.user), want, strings.Fields(c.namespaces)...).Unfinished; !strings.Contains(got, c.want) {
			t.Errorf("%+v: unfinished is %q", c, got)
		}
	}
	if _, err := Check(t.Context(), whole, "mongodb://"+address, Options{}); err == nil || !strings.Contains(err.Error(), "not authorised") {
		t.Errorf("without a login: %v", err)
	}

	for change, want := range map[string]string{
		`{"updateUser": "app", "roles": ["read", "clerk"]}`:                                      "",
		`{"dropUser": "app"}`:                                                                    "error user-missing",
		`{"updateUser": "app", "pwd": "another"}`:                                                "error user-changed",
		`{"revokeRolesFromUser": "app", "roles": ["read"]}`:                                      "error user-changed",
		`{"updateUser": "app", "authenticationRestrictions": [{"clientSource": ["10.0.0.1"]}]}`:  "error user-changed",
		`{"dropRole": "clerk"}`:                                                                  "error user-changed, error role-missing",
		`{"delete": "system.js", "deletes": [{"q": {}, "limit": 0}]}`:                            "error documents-missing",
		`{"update": "system.js", "updates": [{"q": {}, "u": {"value": {"$code": "function"}}}]}`: "error documents-changed",
		`{"revokePrivilegesFromRole": "clerk", "privileges": [{"resource": {"db": "shop", "collection": "c"}, "actions": ["find"]}]}`: "error role-changed",
	} {
		root.do("shop", change)
		for _, dump := range []string{one, archive} {
			if got := kinds(run(t, dump, root.uri, Options{})); got != want {
				t.Errorf("%s: found %q, want %q", change, got, want)
			}
		}
		result := run(t, whole, root.uri, Options{Hash: true})
		if text := fmt.Sprintf("%+v", result); kinds(result) != want || strings.Contains(text, "SCRAM") {
			t.Errorf("%s: %s", change, text)
		}
		root.do("shop", `{"delete": "system.js", "deletes": [{"q": {}, "limit": 0}]}`)
		root.restore("--drop", "--db", "shop", "--restoreDbUsersAndRoles", "--excludeCollection", "series", "--gzip", one+"/shop")
	}
	root.do("admin", `{"updateUser": "root", "pwd": "secret"}`, `{"drop": "settings"}`)
	expect(t, whole, root.uri, "error collection-missing, warning user-changed")
}

// whileBuilding runs a check while a member holds up the index build that another is asked for.
func whileBuilding(held, asked peer, command string, check func()) {
	held.t.Helper()
	count, _ := bsonx.Int(bsonx.Get(held.do("admin", `{"configureFailPoint": "hangAfterStartingIndexBuild", "mode": "alwaysOn"}`), "count"))
	built, build := make(chan error), bson.Raw(raw(held.t, command))
	go func() { built <- asked.client.Database("shop").RunCommand(held.t.Context(), build).Err() }()
	held.do("admin", fmt.Sprintf(`{"waitForFailPoint": "hangAfterStartingIndexBuild", "timesEntered": %d, "maxTimeMS": 60000}`, count+1))
	check()
	held.do("admin", `{"configureFailPoint": "hangAfterStartingIndexBuild", "mode": "off"}`)
	must(held.t, <-built)
}

func TestIndexStillBuilding(t *testing.T) {
	const spec = `"name": "a_1", "key": {"a": 1}, "unique": true`
	dump := held{indexes: "{" + spec + "}", documents: []string{`{"_id": 1, "a": 1}`}}.dump(t)
	for _, process := range []*mongotest.Process{mongotest.Standalone(t), mongotest.ReplicaSet(t)} {
		mongod := connect(t, process.URI())
		mongod.restore("--noIndexRestore", dump)
		whileBuilding(mongod, mongod, createIndex("c", spec), func() {
			expect(t, dump, mongod.uri, "error index-building")
			expect(t, "", mongod.uri, "warning index-building")
		})
		expect(t, dump, mongod.uri, "")
	}
}

func TestEveryShard(t *testing.T) {
	router, members := startCluster(t)
	mongos, first, second := connect(t, router.URI()), connect(t, members[0].URI()), connect(t, members[1].URI())
	mongos.do("admin", `{"enableSharding": "shop", "primaryShard": "config"}`,
		`{"shardCollection": "shop.c", "key": {"k": "hashed"}}`,
		`{"shardCollection": "shop.ranges", "key": {"a.b": 1, "n": 1}}`,
		`{"moveRange": "shop.ranges", "min": {"a.b": 1, "n": 20}, "max": {"a.b": {"$maxKey": 1}, "n": {"$maxKey": 1}}, "toShard": "second"}`,
		`{"shardCollection": "shop.series", "key": {"m.id": "hashed"}, "timeseries": {"timeField": "at", "metaField": "m"}}`)
	for _, key := range []string{`%d`, `%d.5`, `"%d"`, `{"x": %d, "y": [null, true]}`, `{"$date": {"$numberLong": "%d"}}`, `{"$numberDecimal": "%d"}`, `1e30%d`} {
		mongos.insert("shop", "c", 8, `{"k": `+key+`}`)
	}
	mongos.insert("shop", "c", 1, `{}`)
	mongos.insert("shop", "ranges", 40, `{"a": {"b": 1}, "n": %d}`)
	mongos.insert("shop", "series", 40, `{"m": {"id": %d}, "at": `+date(0)+`}`)
	mongos.insert("shop", "unsharded", 5, `{"_id": %d}`)
	mongos.insert("shop", "moved", 5, `{"_id": %d}`)
	first.do("admin", `{"setParameter": 1, "reshardingMinimumOperationDurationMillis": 0}`)
	mongos.do("admin", `{"moveCollection": "shop.moved", "toShard": "second"}`)
	const spec = `"name": "a_1", "key": {"a": 1}`
	mongos.do("shop", createIndex("moved", spec), createIndex("c", spec), createIndex("series", spec), `{"createUser": "app", "pwd": "secret", "roles": []}`)
	dump := mongos.dump()
	for _, p := range []peer{mongos, first, second} {
		expect(t, dump, p.uri, "")
	}

	for _, name := range []string{"c", "series"} {
		second.do("shop", fmt.Sprintf(`{"dropIndexes": %q, "index": "a_1"}`, name))
		if f := expect(t, dump, mongos.uri, "error index-missing").Findings; len(f) != 1 || !slices.Equal(f[0].Members, []string{"second"}) {
			t.Errorf("findings are %+v", f)
		}
		expect(t, "", mongos.uri, "error index-missing")
		expect(t, dump, second.uri, "error index-missing")
		whileBuilding(second, mongos, createIndex(name, spec), func() { expect(t, dump, mongos.uri, "error index-building") })
	}
	second.do("shop", `{"collMod": "c", "index": {"name": "a_1", "hidden": true}}`)
	mongos.mend(expect(t, dump, mongos.uri, "error index-changed").Findings)
	second.do("shop", `{"collMod": "c", "validator": {"a": 1}}`)
	expect(t, dump, mongos.uri, "error option-changed")

	// An orphan must not stand in for a lost document.
	second.remove("shop", "ranges", `{"n": 30}`)
	second.insert("shop", "ranges", 1, `{"a": {"b": 1}, "n": 3}`)
	expect(t, dump, mongos.uri, "error documents-missing", "shop.ranges")
	expect(t, dump, second.uri, "error documents-missing", "shop.ranges")
	first.remove("shop", "unsharded", `{"_id": 1}`)
	expect(t, dump, first.uri, "error documents-missing")
	second.remove("shop", "moved", `{"_id": 1}`)
	expect(t, dump, second.uri, "error documents-missing", "shop.moved")
	mongos.do("shop", `{"drop": "unsharded"}`)
	expect(t, dump, first.uri, "error collection-missing")
}

func TestPrivilegesAndARestartOnAShard(t *testing.T) {
	key := filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(key, []byte("sharedSecret"), 0o600))
	login := func(p *mongotest.Process, user string) string {
		return "mongodb://" + user + ":secret@" + p.Addr + "/?authSource=admin"
	}
	root := func(p *mongotest.Process) peer {
		connect(t, p.URI()).do("admin", `{"createUser": "root", "pwd": "secret", "roles": ["root"]}`)
		return connect(t, login(p, "root"))
	}
	config, shard := mongotest.ReplicaSet(t, "--configsvr", "--keyFile", key), mongotest.Standalone(t, "--replSet", "second", "--shardsvr", "--keyFile", key)
	mongotest.Initiate(t, "second", shard)
	direct, router := root(shard), mongotest.Start(t, "mongos", "--configdb", mongotest.SetName+"/"+config.Addr, "--keyFile", key)
	mongos := root(router)
	mongos.do("admin", `{"transitionFromDedicatedConfigServer": 1}`, `{"addShard": "second/`+shard.Addr+`"}`,
		`{"enableSharding": "shop", "primaryShard": "config"}`, `{"enableSharding": "own", "primaryShard": "second"}`, `{"shardCollection": "shop.c", "key": {"k": "hashed"}}`,
		`{"createUser": "reader", "pwd": "secret", "roles": [{"role": "read", "db": "shop"}]}`)
	mongos.insert("shop", "c", 20, `{"k": %d}`)
	mongos.insert("shop", "plain", 1, `{}`)
	mongos.insert("own", "c", 1, `{}`)
	mongos.insert("own", "kept", 1, `{}`)
	dump := mongos.dump()
	expect(t, dump, login(router, "reader"), "", "shop")

	direct.do("admin", `{"createUser": "reader", "pwd": "secret", "roles": [{"role": "read", "db": "shop"}, {"role": "read", "db": "own"}]}`)
	if got := expect(t, dump, login(shard, "reader"), "unfinished", "shop").Unfinished; !strings.Contains(got, "directShardOperations") {
		t.Errorf("unfinished is %q", got)
	}
	direct.do("admin", `{"grantRolesToUser": "reader", "roles": ["directShardOperations"]}`)
	if _, err := Check(t.Context(), dump, login(shard, "reader"), Options{}); err == nil || !strings.Contains(err.Error(), "clusterMonitor") {
		t.Errorf("without clusterMonitor: %v", err)
	}
	direct.do("admin", `{"grantRolesToUser": "reader", "roles": ["clusterMonitor"]}`)
	expect(t, dump, login(shard, "reader"), "")

	// A restart makes a shard forget what it owns, until mongos next sends it work.
	direct.do("admin", `{"fsync": 1}`)
	shard.Restart(t)
	poll.Until(t, "a primary", func() bool { return direct.client.Database("own").Collection("c").Drop(t.Context()) == nil })
	direct.do("shop", `{"drop": "c"}`)
	for namespace, want := range map[string]string{"own.c": "unfinished", "shop.c": "unfinished", "shop.plain": ""} {
		result := expect(t, dump, login(shard, "reader"), want, namespace, "own.kept")
		if want != "" && !strings.Contains(result.Unfinished, "lacks "+namespace) {
			t.Errorf("unfinished is %q", result.Unfinished)
		}
	}
}

func TestSplitHorizon(t *testing.T) {
	cert, port := testcert.New(t), mongotest.FreePort(t)
	config := filepath.Join(t.TempDir(), "mongod.conf")
	must(t, os.WriteFile(config, fmt.Appendf(nil, "net: {tls: {mode: allowTLS, certificateKeyFile: %q, CAFile: %q, allowConnectionsWithoutCertificates: true}}", cert.KeyFile, cert.CAFile), 0o600))
	process := mongotest.StartAt(t, "127.0.0.1,127.0.0.2", port, "mongod", "--config", config, "--dbpath", t.TempDir(), "--wiredTigerCacheSizeGB", "0.25",
		"--replSet", "r0", "--setParameter", "disableSplitHorizonIPCheck=true")
	mongod := connect(t, process.URI())
	mongod.do("admin", fmt.Sprintf(`{"replSetInitiate": {"_id": "r0", "members": [{"_id": 0, "host": "127.0.0.2:%d", "horizons": {"outside": "localhost:%[1]d"}}]}}`, port))
	poll.Until(t, "a primary", func() bool { return bsonx.Truthy(bsonx.Get(mongod.do("admin", `{"hello": 1}`), "isWritablePrimary")) })
	dump := held{documents: []string{`{"_id": 1}`}}.dump(t)
	mongod.restore(dump)
	if members := expect(t, dump, fmt.Sprintf("mongodb://localhost:%d/?tls=true&tlsCAFile=%s", port, cert.CAFile), "").Members; len(members) != 1 {
		t.Errorf("members are %+v", members)
	}
}

func TestTimeSeriesInOtherBuckets(t *testing.T) {
	servers := []peer{
		connect(t, mongotest.Standalone(t, "--setParameter", "timeseriesBucketMaxCount=7").URI()),
		connect(t, mongotest.Newest(t).URI()),
		connect(t, mongotest.Newest(t, "--setParameter", "featureFlagCreateViewlessTimeseriesCollections=true").URI()),
	}
	for _, p := range servers {
		p.do("shop", `{"create": "c", "timeseries": {"timeField": "at", "metaField": "m"}}`, createIndex("c", `"name": "v", "key": {"v": 1}`))
		// A third of them are there twice, which a time series allows.
		var measurements []string
		for i := range 300 {
			measurements = append(measurements, fmt.Sprintf(`{"_id": %d, "m": %d, "v": %d.5, "at": {"$date": {"$numberLong": "%d"}}}`, i%200, i%200%3, i%200, int64(1e12)+int64(i%200%5)*1e8))
		}
		p.do("shop", `{"insert": "c", "documents": [`+strings.Join(measurements, ",")+`]}`)
	}
	buckets := func(p peer) string { return bsonx.Get(p.do("shop", `{"count": "system.buckets.c"}`), "n").String() }
	if buckets(servers[0]) == buckets(servers[1]) {
		t.Errorf("both have %s buckets", buckets(servers[0]))
	}
	sides := []string{servers[0].dump(), servers[1].dump(), servers[0].uri}
	for _, p := range slices.Backward(servers) {
		for _, side := range sides {
			if got := *expect(t, side, p.uri, "").Collections[0].Actual.Documents; got != 300 {
				t.Errorf("%d measurements", got)
			}
		}
		p.remove("shop", "c", `{"m": 1}`)
		expect(t, sides[0], p.uri, "error documents-missing")
	}
}

// startCluster starts a sharded cluster with the shards "config" and "second", and returns its router and their one member each.
func startCluster(t *testing.T) (router *mongotest.Process, shards [2]*mongotest.Process) {
	t.Helper()
	router, shards[0] = mongotest.Mongos(t)
	shards[1] = mongotest.Standalone(t, "--replSet", "second", "--shardsvr")
	mongotest.Initiate(t, "second", shards[1])
	admin := mongotest.Connect(t, router.URI()).Database("admin")
	if err := admin.RunCommand(t.Context(), bson.M{"addShard": "second/" + shards[1].Addr}).Err(); err != nil {
		t.Fatal(err)
	}
	return router, shards
}
