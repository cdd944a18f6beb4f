package redact_test

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/capture/record"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/redact"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const (
	// planted is in every marker that holds text. dataName is a field name that is data, and plainName one that a programmer chose.
	planted   = "PLANTED"
	dataName  = "alice@" + planted
	plainName = "plantedName"
)

var levels = []wire.Redaction{wire.ValuesRedacted, wire.NamesRedacted}

// markers has a value of every type that can hold more than a bit.
var markers = func() []bsonx.Value {
	id := [12]byte([]byte(planted + "-id-1"))
	text := func(t bsonx.Type, s string) bsonx.Value { return bsonx.Value{Type: t, Data: bsonx.String(s).Data} }
	return []bsonx.Value{
		bsonx.Double(7310.123456789), bsonx.Int32(0x5a17c3e9), bsonx.Int64(0x1b93d04e87d2f471),
		{Type: bsonx.TypeDecimal, Data: bsoncore.AppendDecimal128(nil, 0x3038000000000000, 0x2c6b28d4fae30583)},
		bsonx.Date(1234567890123), bsonx.Timestamp(0x6c7d39e5, 0x0bf41694), bsonx.ObjectID(id),
		bsonx.String(planted), bsonx.String("$" + dataName), bsonx.String("$$ROOT." + dataName),
		text(bsonx.TypeSymbol, planted), text(bsonx.TypeJavaScript, planted),
		bsonx.Binary(0, []byte(planted)), bsonx.Binary(4, []byte(planted+"-uuid-123")),
		{Type: bsonx.TypeRegex, Data: bsoncore.AppendRegex(nil, "^"+planted, planted)},
		{Type: bsonx.TypeDBPointer, Data: bsoncore.AppendDBPointer(nil, planted, id)},
		{Type: bsonx.TypeCodeWithScope, Data: bsoncore.AppendCodeWithScope(nil, planted, bsonx.Object(dataName, bsonx.String(planted)).Data)},
	}
}()

// markerIn describes the first marker in a file, or is empty.
func markerIn(file []byte, level wire.Redaction) string {
	for _, marker := range markers {
		if !bytes.Contains(marker.Data, []byte(planted)) && bytes.Contains(file, marker.Data) {
			return marker.String()
		}
	}
	for _, text := range []string{planted, strings.ToLower(planted), plainName} {
		if bytes.Contains(file, []byte(text)) && (text == planted || level == wire.NamesRedacted) {
			return text
		}
	}
	return ""
}

// written returns the redacted capture of a request and its reply. Without a request, the reply is one to an older request.
func written(t *testing.T, level wire.Redaction, survey bool, request, reply bsonx.Doc) []byte {
	t.Helper()
	conn := &wire.Conn{Client: netip.MustParseAddrPort("192.0.2.7:50000"), Server: netip.MustParseAddrPort("192.0.2.1:27017"), MidStream: true}
	x, events := &wire.Exchange{Conn: conn}, []wire.Event{{Kind: wire.Opened, Conn: conn}}
	if request != nil {
		raw := wire.AppendMsg(nil, 1, 0, 0, request)
		if err := new(wire.Parser).Request(raw, &x.Request); err != nil {
			t.Fatal(request, err)
		}
		x.Request.Raw, x.Request.At.Time = raw, wiretest.Epoch
		events = append(events, wire.Event{Kind: wire.Requested, Conn: conn, Exchange: x})
	}
	x.Reply.Body, x.Reply.Raw, x.Reply.Size, x.Reply.At.Time = reply, wire.AppendMsg(nil, 2, 1, 0, reply), 1, wiretest.Epoch
	events = append(events, wire.Event{Kind: wire.Ended, Conn: conn, Exchange: x})

	var file bytes.Buffer
	w := capture.NewRedactingWriter(&file, level)
	if survey {
		known, _ := capture.NewSurvey(func(show func([]wire.Event)) error { show(events); return nil })
		w.Know(known)
	}
	recording := record.NewEvents(w)
	for _, event := range events {
		recording.Write(event)
	}
	if err := w.Close(); err != nil || recording.Omitted() > 0 {
		t.Fatalf("%v and %v were not written: %v", request, reply, err)
	}
	return file.Bytes()
}

func expectNoMarker(t *testing.T, level wire.Redaction, survey bool, request, reply bsonx.Doc) {
	t.Helper()
	// Four bytes can turn up by chance under one key, but not under two.
	if markerIn(written(t, level, survey, request, reply), level) == "" {
		return
	}
	if found := markerIn(written(t, level, survey, request, reply), level); found != "" {
		t.Errorf("level %d keeps %s of\n%v\n%v", level, found, request, reply)
	}
}

// decoys are names of the protocol, which must mean nothing in data.
var decoys = strings.Fields(`_id n ok code limit skip name ns id cursor ts t v key db user primary hosts txnNumber clusterTime errmsg ` + dataName + " " + plainName)

// anyData is a marker, or documents and arrays of them.
func anyData(random *rand.Rand, depth int) bsonx.Value {
	var b bsonx.Builder
	switch kind := random.IntN(4); {
	case depth == 0 || kind < 2:
		return markers[random.IntN(len(markers))]
	case kind == 2:
		return b.Push(anyData(random, depth-1)).Push(anyData(random, depth-1)).Array()
	}
	for _, i := range random.Perm(len(decoys))[:3] {
		b.Add(decoys[i], anyData(random, depth-1))
	}
	return b.Document()
}

// conversations are requests and replies with "?" for any data. KEY is a name that is data, and NAME one that is not.
var conversations = [][2]string{
	{`"insert": "c", "documents": ["?", {"_id": "?", "KEY": "?", "NAME": {"KEY": "?"}}], "comment": "?"`,
		`"n": 0, "writeErrors": [{"index": 0, "code": 11000, "errmsg": "E11000 duplicate key error index: a.KEY_1 dup key: PLANTED",
		"keyPattern": {"a.KEY": 1}, "keyValue": {"a.KEY": "?"}, "errInfo": {"failingDocumentId": "?", "details": "?"}}]`},
	{`"find": "c", "filter": {"NAME": "?", "a.KEY": {"$in": ["?"], "$lt": "?", "$not": {"$gte": "?"}, "$elemMatch": {"KEY": "?"}, "$all": ["?"]},
		"$or": [{"b": {"$regex": "?", "$options": "?", "$mod": "?", "$exists": "?"}}], "$expr": {"$eq": ["$NAME", "?"]}, "$where": "?",
		"$text": {"$search": "?"}, "$comment": "?", "g": {"$near": {"$geometry": {"type": "?", "coordinates": "?"}, "$maxDistance": "?"}}},
		"sort": {"a.KEY": "?"}, "projection": {"a.KEY": 1, "b": "?", "c": {"$elemMatch": {"d": "?"}}}, "min": {"KEY": "?"}, "let": {"x": "?"}, "hint": "a.KEY_1"`,
		`"cursor": {"id": 0, "ns": "db.c", "firstBatch": ["?", {"KEY": "?"}]}`},
	{`"getMore": {"$numberLong": "7"}, "collection": "c"`, `"cursor": {"id": 0, "nextBatch": ["?", {"_id": "?"}], "postBatchResumeToken": "?"}`},
	{``, `"cursor": {"id": 0, "nextBatch": ["?"]}, "value": "?", "values": "?", "errmsg": "?", "KEY": "?"`},
	{`"update": "c", "updates": [{"q": "?", "u": "?", "c": "?"}, {"q": {}, "u": [{"$set": {"KEY": "?"}}]}, {"q": {"KEY": "?"}, "arrayFilters": [{"e.KEY": "?"}],
		"u": {"$set": {"a.$[e].KEY": "?"}, "$inc": {"n": "?"}, "$push": {"a": "?", "b": {"$each": "?", "$sort": "?"}}, "$pull": {"a": "?"},
		"$unset": {"KEY": "?"}, "$rename": {"KEY": "a.KEY"}, "$bit": {"a": {"and": "?"}}, "$currentDate": {"KEY": "?"}, "$new": "?"}}]`,
		`"n": 1, "upserted": [{"index": 0, "_id": "?"}], "writeConcernError": {"errmsg": "?"}`},
	{`"delete": "c", "deletes": [{"q": {"KEY": "?"}, "limit": "?"}]`, `"n": 1`},
	{`"findAndModify": "c", "query": "?", "update": "?", "fields": {"KEY": "?"}`, `"value": "?", "lastErrorObject": {"upserted": "?"}`},
	{`"bulkWrite": 1, "nsInfo": [{"ns": "db.c"}], "ops": [{"insert": 0, "document": "?"}, {"update": "?", "filter": "?", "updateMods": "?", "constants": "?"}]`,
		`"cursor": {"firstBatch": [{"ok": 0, "errmsg": "?", "keyValue": "?", "upserted": {"_id": "?"}}]}`},
	{`"aggregate": "c", "pipeline": [{"$match": "?"}, {"$project": "?"}, {"$addFields": {"KEY": {"$cond": {"if": "?", "then": {"$literal": "?"}, "else": "?"}}}},
		{"$group": {"_id": "?", "KEY": {"$sum": "?"}}}, {"$lookup": {"from": "d", "let": "?", "localField": "a.KEY", "pipeline": [{"$documents": "?"}]}},
		{"$bucket": {"groupBy": "?", "boundaries": "?", "default": "?"}}, {"$facet": {"KEY": [{"$replaceWith": "?"}]}}, {"$unwind": "?"}, {"$unset": "KEY"},
		{"$search": "?"}, {"$geoNear": {"near": "?", "query": "?"}}, {"$densify": {"range": "?"}}, {"$new": "?"}]`, `"cursor": {"firstBatch": ["?"]}`},
	{`"aggregate": "c", "pipeline": [{"$changeStream": {"resumeAfter": "?"}}, {"$match": {"fullDocument.KEY": "?", "fullDocument": "?", "operationType": "?"}}]`,
		`"cursor": {"firstBatch": [{"_id": "?", "operationType": "update", "documentKey": "?", "fullDocument": "?", "KEY": "?",
		"updateDescription": {"updatedFields": {"a.KEY": "?"}, "removedFields": ["a.KEY"], "disambiguatedPaths": "?"}}]}`},
	{`"find": "oplog.rs", "filter": {"o.KEY": "?"}, "$db": "local"`, `"cursor": {"firstBatch": [{"op": "i", "o": "?", "o2": "?"}]}`},
	{`"aggregate": "c", "pipeline": [{"$changeStream": {}}, {"$replaceWith": "$fullDocument"}, {"$match": {"txnNumber": "?"}}]`,
		`"cursor": {"firstBatch": [{"txnNumber": "?", "wallTime": "?", "ns": {"db": "?"}, "to": {"coll": "?"}}]}`},
	{`"aggregate": "c", "pipeline": [{"$changeStream": {}}, {"$set": {"txnNumber": "$fullDocument.a"}}]`, `"cursor": {"firstBatch": [{"txnNumber": "?"}]}`},
	{`"aggregate": "oplog.rs", "pipeline": [{"$replaceWith": "$o"}], "$db": "local"`, `"cursor": {"firstBatch": [{"t": "?", "v": "?", "wall": "?", "ns": "?"}]}`},
	{`"find": "oplog.rs", "projection": {"wall": "$o.born"}, "$db": "local"`, `"cursor": {"firstBatch": [{"wall": "?"}]}`},
	{`"count": "c", "query": "?"`, `"n": 1`},
	{`"distinct": "c", "key": "a.KEY", "query": "?"`, `"values": "?"`},
	{`"mapReduce": "c", "map": "?", "reduce": "?", "scope": "?"`, `"results": "?"`},
	{`"explain": {"find": "c", "filter": "?"}`, `"queryPlanner": "?", "command": "?"`},
	{`"createIndexes": "c", "indexes": [{"key": {"a.KEY": 1}, "name": "a.KEY_1", "partialFilterExpression": "?"}, {"key": {"KEY": true}, "name": "KEY_true"}]`, `"note": "?"`},
	{`"listIndexes": "c"`, `"cursor": {"firstBatch": [{"key": {"KEY": 1}, "name": "KEY_1", "partialFilterExpression": "?", "wildcardProjection": {"KEY": 1}}]}`},
	{`"create": "c", "pipeline": [{"$match": "?"}], "validator": {"a": "?", "$jsonSchema": {"required": ["KEY"], "title": "?",
		"properties": {"KEY": {"enum": "?", "minimum": "?", "pattern": "?"}}}}`, `"n": 0`},
	{`"listCollections": 1`, `"cursor": {"firstBatch": [{"name": "c", "options": {"validator": "?", "pipeline": [{"$match": "?"}]}}]}`},
	{`"createUser": "u", "pwd": "?", "customData": "?"`, `"n": 0`},
	{`"saslStart": 1, "payload": "?"`, `"conversationId": 1, "payload": "?"`},
	{`"hello": 1, "client": {"platform": "?", "os": {"name": "?"}, "env": "?"}`, `"tags": "?"`},
	{`"applyOps": "?"`, `"results": "?"`},
	{`"currentOp": 1, "KEY": "?"`, `"inprog": "?"`},
	{`"PLANTED": "?", "limit": "?", "documents": "?"`, `"n": "?", "cursor": "?"`},
	{`"insert": "NAME", "$db": "NAME", "NAME": "?"`, `"NAME": "?"`},
}

func fill(v bsonx.Value, data func() bsonx.Value) bsonx.Value {
	if bsonx.Text(v) == "?" {
		return data()
	}
	if bsonx.Nested(v) != nil {
		v.Data = bsonx.Rewrite(v.Data, func(_ string, v bsonx.Value) bsonx.Value { return fill(v, data) })
	}
	return v
}

// filled returns one of the conversations.
func filled(t testing.TB, texts [2]string, data func() bsonx.Value) (request, reply bsonx.Doc) {
	t.Helper()
	body := func(fields string) bsonx.Doc {
		return fill(bsonx.Document(wiretest.Doc(t, "{%s}", strings.NewReplacer("KEY", dataName, "NAME", plainName).Replace(fields))), data).Data
	}
	if texts[0] != "" {
		request = inDatabase(body(texts[0]))
	}
	return request, body(texts[1] + `, "ok": 1`)
}

func inDatabase(request bsonx.Doc) bsonx.Doc {
	if bsonx.Has(request, "$db") {
		return request
	}
	return bsonx.With(request, "$db", bsonx.String("db"))
}

func TestNoDataReachesTheFile(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(15, 1))
	for _, texts := range conversations {
		for round := range len(markers) + 20 {
			request, reply := filled(t, texts, func() bsonx.Value {
				if round < len(markers) {
					return markers[round]
				}
				return anyData(random, 3)
			})
			for _, level := range levels {
				expectNoMarker(t, level, random.IntN(2) == 0, request, reply)
			}
		}
	}
}

// remaining has, by type, the fields of the protocol whose values stay. A field that joins them must be told of in docs/sharing.md.
var remaining = func() map[bsonx.Type][]string {
	counts := strings.Fields(`$limit $size $skip 2dsphereIndexVersion _id batchSize bits bucketMaxSpanSeconds bucketRoundingSeconds buckets cappedMax
		cappedSize code collections commitQuorum configTerm configVersion configsvr connectionId conversationId count counter
		cursors cursorsAlive cursorsKilled cursorsNotFound cursorsUnknown dataSize expireAfterSeconds expireAfterSeconds_new
		expireAfterSeconds_old failedInitialSyncAttempts flags fromId getMore hbv id index indexes limit
		logicalSessionTimeoutMinutes max maxAwaitTimeMS maxBsonObjectSize maxDepth maxFailedInitialSyncAttempts maxItems
		maxLength maxMessageSizeBytes maxProperties maxStalenessSeconds maxTimeMS maxTimeMSOpOnly maxWireVersion
		maxWriteBatchSize minItems minLength minProperties minWireVersion myState n nDeleted nErrors nIndexesWas nInserted
		nMatched nModified nUpserted nindexes numIndexesAfter numIndexesBefore objects primaryId primaryIndex profile rbid
		replSetFreeze replSetStepDown retriedStmtId retriedStmtIds scale secondaryCatchUpPeriodSecs setVersion size sizeOnDisk
		skip state stmtId stmtIds storageSize strength syncSourceIndex t term textIndexVersion timeoutSecs totalIndexSize
		totalSize totalSizeMb txnNumber txnRetryCounter uptime v versionArray views w wtimeout`)
	clocks := strings.Fields(`$configTime $topologyTime afterClusterTime afterOpTime atClusterTime clusterTime date durableOpTime electionTime
		lastCommittedOpTime lastCommittedWall lastKnownCommittedOpTime lastOpApplied lastOpCommitted lastOpVisible lastOpWritten
		lastWriteDate localTime majorityOpTime majorityWriteDate opTime operationTime optime startAtOperationTime ts wallTime
		writtenOpTime`)
	return map[bsonx.Type][]string{
		bsonx.TypeInt32: counts, bsonx.TypeInt64: counts, bsonx.TypeDate: clocks, bsonx.TypeTimestamp: clocks, bsonx.TypeObjectID: {"electionId", "processId"},
	}
}()

func TestOnlyTheProtocolRemainsInAnyCommand(t *testing.T) {
	t.Parallel()
	random, entered := rand.New(rand.NewPCG(15, 2)), map[any]bool{}
	swept := map[string]bool{}
	// plant tries every marker at a path. Where an earlier command had the same path, it tries one.
	plant := func(side string, path []string, check func(name string, v bsonx.Value)) {
		values := append(slices.Clone(markers), bsonx.Object(dataName, anyData(random, 2)), bsonx.Array(bsonx.String(planted)))
		if id := side + strings.Join(path, "."); swept[id] {
			values = values[random.IntN(len(values)):][:1]
		} else {
			swept[id] = true
		}
		for _, v := range values {
			if slices.Contains(remaining[v.Type], path[len(path)-1]) {
				continue
			}
			for _, name := range slices.Backward(path[1:]) {
				v = bsonx.Object(name, v)
			}
			check(path[0], v)
		}
	}
	ok := bsonx.Object("ok", bsonx.Int32(1)).Data
	for _, command := range append(redact.Commands(), "ping", "killOp", "unheardOf") {
		bare := inDatabase(bsonx.Object(command, bsonx.Int32(1)).Data)
		inRequest, inReply := redact.Positions(command, entered)
		for _, path := range append(inRequest, []string{command}, []string{dataName}) {
			plant("request", path, func(name string, v bsonx.Value) {
				expectNoMarker(t, wire.NamesRedacted, false, bsonx.With(bare, name, v), ok)
			})
		}
		for _, path := range append(inReply, []string{dataName}) {
			plant("reply", path, func(name string, v bsonx.Value) {
				expectNoMarker(t, wire.NamesRedacted, false, bare, bsonx.With(ok, name, v))
			})
		}
	}
	if len(swept) < 500 {
		t.Errorf("only %d positions were tried", len(swept))
	}
}
