package command

import (
	"fmt"
	"hash/fnv"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/extjson"
)

// TestScripts runs testdata/script. The expected replies there are real
// MongoDB's: TestScriptsOnMongod checks them, and rewrites them with -rewrite.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata/script", func(t *testing.T, path string) {
		engine, conn := NewSet(Config{}, 1).Leader(), &Conn{Node: Node{SetName: "rs0"}, Context: t.Context()}
		runScript(t, path, func(body bsonx.Doc) bsonx.Doc {
			reply := engine.Run(Request{Body: body, Conn: conn}).Reply
			clear(body) // whatever the engine keeps must be its own copy
			return reply
		})
	})
}

// runScript runs a file of cases. A case is "run" and then one command on each
// line, in Extended JSON whose keys need no quotes. Its arguments are:
//
//	db=NAME       the database, if not "t"
//	session=NAME  an lsid
//	retry=N       the txnNumber of a retryable write
//	txn=N         the txnNumber of a transaction, which "start" starts
//	show=A,B.C    only these fields of the reply
//
// In a command, CURSOR stands for the last open cursor's id and TIME for the last atClusterTime.
func runScript(t *testing.T, path string, send func(bsonx.Doc) bsonx.Doc) {
	var cursorID, atClusterTime string
	datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
		var show string
		d.MaybeScanArgs(t, "show", &show)
		var out strings.Builder
		for i, line := range strings.Split(d.Input, "\n") {
			line = strings.NewReplacer("CURSOR", cursorID, "TIME", atClusterTime).Replace(line)
			reply := send(withArguments(t, parseDoc(t, line), d, path, i == 0))
			if id, _ := bsonx.Int(bsonx.Path(reply, "cursor.id")); id != 0 {
				cursorID = fmt.Sprintf(`{"$numberLong": "%d"}`, id)
			}
			if at := bsonx.Path(reply, "cursor.atClusterTime"); at.Type == bsonx.TypeTimestamp {
				atClusterTime = string(extjson.AppendValue(nil, at))
			}
			t.Logf("%s\n%s", line, extjson.Format{}.AppendDocument(nil, reply))
			fmt.Fprintln(&out, format(bsonx.Document(pick(reply, show))))
		}
		return out.String()
	})
}

var bareKey = regexp.MustCompile(`([{,] ?)([$\w.]+):`)

// parseDoc reads Extended JSON whose keys need no quotes.
func parseDoc(t testing.TB, text string) bsonx.Doc {
	t.Helper()
	var doc bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(bareKey.ReplaceAllString(text, `$1"$2":`)), false, &doc); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return bsonx.Doc(doc)
}

func withArguments(t *testing.T, body bsonx.Doc, d *datadriven.TestData, path string, first bool) bsonx.Doc {
	var b bsonx.Builder
	db, session, number := "t", "", int64(0)
	d.MaybeScanArgs(t, "db", &db)
	b.AddAll(body).Add("$db", bsonx.String(db))
	if d.MaybeScanArgs(t, "session", &session) {
		b.Add("lsid", bsonx.Document(sessionNamed(path+session)))
	}
	if d.MaybeScanArgs(t, "retry", &number) {
		b.Add("txnNumber", bsonx.Int64(number))
	}
	if d.MaybeScanArgs(t, "txn", &number) {
		b.Add("txnNumber", bsonx.Int64(number)).Add("autocommit", bsonx.Bool(false))
	}
	if first && d.HasArg("start") {
		b.Add("startTransaction", bsonx.Bool(true))
	}
	return b.Doc()
}

func sessionNamed(name string) bsonx.Doc {
	hash := fnv.New128()
	hash.Write([]byte(name))
	return begin("id", uuidValue([16]byte(hash.Sum(nil)))).Doc()
}

func pick(reply bsonx.Doc, paths string) bsonx.Doc {
	if paths == "" {
		return reply
	}
	var b bsonx.Builder
	for path := range strings.SplitSeq(paths+",code", ",") {
		b.Add(path, bsonx.Path(reply, path))
	}
	return b.Doc()
}

// unstable are the fields that differ between runs or are only for people to read.
var unstable = []string{"$clusterTime", "operationTime", "electionId", "opTime", "errmsg", "codeName", "writeConcern"}

// format prints a value on one line, with its number type, and without what differs between runs.
func format(v bsonx.Value) string {
	var parts []string
	switch v.Type {
	case bsonx.TypeDocument:
		for name, value := range bsonx.Fields(v.Data) {
			if name == "cursor" { // whose fields MongoDB orders differently from one command to another
				value.Data = fieldsOf(value.Data).arrange(schema{{"firstBatch", array}, {"nextBatch", array}, {"id", long}, {"ns", text}, {"atClusterTime", timestamp}})
			}
			if name == "ok" { // which is an int in the replies of a few commands on views
				value = bsonx.Int32(int32(bsonx.Clamp(value)))
			}
			if !slices.Contains(unstable, name) {
				parts = append(parts, name+": "+format(value))
			}
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case bsonx.TypeArray:
		for _, value := range bsonx.Fields(v.Data) {
			parts = append(parts, format(value))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case bsonx.TypeInt64:
		if v.Int64() > 1<<40 {
			return "CURSOR"
		}
		return strconv.FormatInt(v.Int64(), 10) + "L"
	case bsonx.TypeObjectID, bsonx.TypeBinary, bsonx.TypeTimestamp:
		return "<" + bsonx.TypeName(v.Type) + ">"
	default:
		return string(extjson.AppendValue(nil, v))
	}
}
