package match

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// optional fields count only where both replies have them: mongos, older
// releases and other vendors leave them out.
var optional = map[string]bool{"numIndexesBefore": true, "numIndexesAfter": true, "nModified": true, "nindexes": true}

var (
	summaryLeniency = leniency{anyNumberType: true, sets: map[string]bool{"values": true, "results": true, "upserted": true, "writeErrors": true}}
	// oldEnvelope is what releases before 2.6 put into lastErrorObject.
	oldEnvelope = newPathSet("connectionId", "err", "ok")
)

// Failed compares two replies of which at least one is not ok.
func Failed(command string, recorded, replayed bsonx.Doc) *Difference {
	a, b := mongo.CodeOf(recorded), mongo.CodeOf(replayed)
	failedA, failedB := a != 0 || !mongo.OK(recorded), b != 0 || !mongo.OK(replayed)
	switch {
	case failedA && failedB && (a == b || !a.Lasting() || !b.Lasting()):
		return nil
	case command == "drop" && failedA != failedB && max(a, b) == mongo.NamespaceNotFound:
		// Dropping nothing is an error before 7.0, but not on mongos. Drivers hide it.
		return nil
	case a == 0 && b == 0:
		return &Difference{Path: "ok", Recorded: bsonx.Get(recorded, "ok"), Replayed: bsonx.Get(replayed, "ok")}
	}
	return &Difference{Path: "code", Recorded: codeValue(a), Replayed: codeValue(b)}
}

func codeValue(code mongo.Code) bsonx.Value {
	if code == 0 {
		return bsonx.Value{}
	}
	return bsonx.Int32(int32(code))
}

// Reply compares two replies that are ok, apart from the documents of a cursor.
func (m *Matcher) Reply(command string, request, recorded, replayed bsonx.Doc) *Difference {
	for _, name := range mongo.ResultFields(command) {
		a, b := bsonx.Get(recorded, name), bsonx.Get(replayed, name)
		if bsonx.Identical(a, b) || optional[name] && (a.Type == bsonx.TypeMissing || b.Type == bsonx.TypeMissing) {
			continue
		}
		if d := m.field(name, a, b); d != nil {
			if mongo.CodeOf(recorded) != mongo.CodeOf(replayed) {
				d.Kind = Failure
			}
			return d
		}
	}
	switch command {
	case "findAndModify":
		return m.modified(request, bsonx.Get(recorded, "value"), bsonx.Get(replayed, "value"))
	case "listDatabases":
		return m.field("databases", m.databases(recorded, true), m.databases(replayed, false))
	}
	return nil
}

func (m *Matcher) field(name string, a, b bsonx.Value) *Difference {
	switch {
	case name == "writeErrors":
		a, b = writeErrors(a, b), writeErrors(b, a)
	case name == "lastErrorObject" && a.Type == bsonx.TypeDocument:
		a.Data = oldEnvelope.strip(a.Data)
	}
	d := summaryLeniency.diffDocuments(m.ignored.strip(bsonx.Object(name, a).Data), m.ignored.strip(bsonx.Object(name, b).Data))
	if d != nil {
		d.Kind = Summary
	}
	return d
}

// writeErrors reduces a list of write errors to each one's index and code. A
// code is left out where it, or its counterpart, matches any error.
func writeErrors(list, other bsonx.Value) bsonx.Value {
	counterparts := map[int64]mongo.Code{}
	for _, entry := range bsonx.Fields(bsonx.Nested(other)) {
		index, _ := bsonx.Int(bsonx.Get(bsonx.Nested(entry), "index"))
		counterparts[index] = mongo.CodeOf(bsonx.Nested(entry))
	}
	var reduced bsonx.Builder
	for _, entry := range bsonx.Fields(bsonx.Nested(list)) {
		var kept bsonx.Builder
		index, _ := bsonx.Int(bsonx.Get(bsonx.Nested(entry), "index"))
		kept.Add("index", bsonx.Integer(index))
		code := mongo.CodeOf(bsonx.Nested(entry))
		if counterpart, both := counterparts[index]; !both || code.Lasting() && counterpart.Lasting() {
			kept.Add("code", bsonx.Int32(int32(code)))
		}
		reduced.Push(kept.Document())
	}
	return reduced.Array()
}

// modified compares the documents that findAndModify returned.
func (m *Matcher) modified(request bsonx.Doc, a, b bsonx.Value) *Difference {
	if bsonx.Identical(a, b) || m.ignored != nil && m.ignored.children["value"].isWhole() {
		return nil
	}
	if a.Type != bsonx.TypeDocument || b.Type != bsonx.TypeDocument {
		if bsonx.IsNullish(a) && bsonx.IsNullish(b) {
			return nil
		}
		return &Difference{Kind: Membership, Path: "value", Recorded: a, Replayed: b, RecordedDoc: bsonx.Nested(a), ReplayedDoc: bsonx.Nested(b)}
	}
	results := m.NewResults("findAndModify", request)
	results.Add(bsonx.Array(b).Data)
	d := results.Take(bsonx.Array(a).Data, true, func() bool { return false })
	if d != nil {
		for each := range d.All {
			each.Path = "value" + strings.TrimPrefix(each.Path, "0")
		}
	}
	return d
}

// databases reduces a reply to listDatabases to a set of the user's databases, by the target's names.
func (m *Matcher) databases(reply bsonx.Doc, recorded bool) bsonx.Value {
	var names bsonx.Builder
	for _, entry := range bsonx.Fields(bsonx.Nested(bsonx.Get(reply, "databases"))) {
		name := bsonx.Text(bsonx.Get(bsonx.Nested(entry), "name"))
		if to, ok := m.renamed[name]; ok && recorded {
			name = to
		}
		if !mongo.ReservedDatabase(name) && !strings.Contains(name, "\x00") {
			names.Add(name, bsonx.Bool(true))
		}
	}
	return names.Document()
}
