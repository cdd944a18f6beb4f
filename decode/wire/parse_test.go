package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/wiremessage"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// doc is a document written as relaxed Extended JSON.
type doc string

func (d doc) bytes() []byte {
	var raw bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(d), false, &raw); err != nil {
		panic(err)
	}
	return raw
}

func asJSON(body []byte) string {
	text, _ := bson.MarshalExtJSON(bson.Raw(body), false, false)
	return string(text)
}

// pack encodes an int as int32, a string as a C string, and so on.
func pack(parts ...any) (out []byte) {
	for _, part := range parts {
		switch part := part.(type) {
		case int:
			out = binary.LittleEndian.AppendUint32(out, uint32(part))
		case string:
			out = append(append(out, part...), 0)
		case doc:
			out = append(out, part.bytes()...)
		default:
			out, _ = binary.Append(out, binary.LittleEndian, part)
		}
	}
	return out
}

func message(op OpCode, parts ...any) []byte {
	body := pack(parts...)
	return append(appendHeader(nil, Header{int32(HeaderSize + len(body)), 7, 0, op}), body...)
}

func msg(body doc) []byte { return AppendMsg(nil, 7, 0, 0, body.bytes()) }

func sequence(parts ...any) []byte {
	return pack(byte(sequenceSection), 4+len(pack(parts...)), pack(parts...))
}

const unacknowledged = `"writeConcern":{"w":0},"$db":"d"}`

var requestCases = []struct {
	message       []byte
	summary, body string
}{
	{msg(`{"findandmodify":"c","$db":"d"}`), "findAndModify d.c", ""},
	{msg(`{"createUser":"app","$db":"d"}`), "createUser d", ""},
	{msg(`{"explain":{"count":"c"},"$db":"d"}`), "explain d.c", ""},
	{msg(`{"getMore":1,"collection":"c","maxTimeMS":5,"$db":"d"}`), "getMore d.c awaited", ""},
	{msg(`{"hello":1,"maxAwaitTimeMS":5,"$db":"d"}`), "hello d awaited", ""},
	{AppendMsg(nil, 7, 0, ChecksumPresent|MoreToCome, doc(`{"insert":"c","$db":"d"}`).bytes()), "insert d.c no-reply", ""},
	{message(OpMsg, 0, sequence("ops", doc(`{"a":1}`), doc(`{}`)), byte(0), doc(`{"bulkWrite":1,"$db":"d"}`), sequence("nsInfo")),
		"bulkWrite d", `{"bulkWrite":1,"$db":"d","ops":[{"a":1},{}],"nsInfo":[]}`},
	{AppendQuery(nil, 7, "admin", doc(`{"ismaster":1}`).bytes()), "isMaster admin", `{"ismaster":1,"$db":"admin"}`},
	{message(OpQuery, 0, "d.$cmd", 0, -1, doc(`{"$query":{"count":"c","query":{}},"$readPreference":{"mode":"nearest"}}`)),
		"count d.c", `{"count":"c","query":{},"$readPreference":{"mode":"nearest"},"$db":"d"}`},
	{message(OpQuery, 0, "d.$cmd", 0, -1, doc(`{"count":"c","query":{"a":1}}`)), "count d.c", `{"count":"c","query":{"a":1},"$db":"d"}`},
	{message(OpQuery, 0, "d.$cmd.sys.inprog", 0, -1, doc(`{"$all":true}`)), "currentOp d", `{"currentOp":1,"$all":true,"$db":"d"}`},
	{message(OpQuery, tailableCursor, "d.c.x", 2, -3, doc(`{"query":{"a":1},"orderby":{"b":-1}}`), doc(`{"a":1}`)), "find d.c.x",
		`{"find":"c.x","filter":{"a":1},"projection":{"a":1},"sort":{"b":-1},"skip":2,"limit":3,"singleBatch":true,"tailable":true,"$db":"d"}`},
	{message(OpQuery, 0, "d.c", 0, 9, doc(`{"$query":{},"$explain":true}`)), "explain d.c", `{"explain":{"find":"c","filter":{},"batchSize":9},"$db":"d"}`},
	{message(OpGetMore, 0, "d.c", 5, int64(99)), "getMore d.c", `{"getMore":99,"collection":"c","batchSize":5,"$db":"d"}`},
	{message(OpInsert, continueOnError, "d.c", doc(`{"a":1}`), doc(`{"a":2}`)), "insert d.c no-reply",
		`{"insert":"c","documents":[{"a":1},{"a":2}],"ordered":false,` + unacknowledged},
	{message(OpUpdate, 0, "d.c", upsert, doc(`{"a":1}`), doc(`{"b":2}`)), "update d.c no-reply",
		`{"update":"c","updates":[{"q":{"a":1},"u":{"b":2},"upsert":true}],` + unacknowledged},
	{message(OpDelete, 0, "d.c", singleRemove, doc(`{"a":1}`)), "delete d.c no-reply",
		`{"delete":"c","deletes":[{"q":{"a":1},"limit":1}],` + unacknowledged},
	{message(OpKillCursors, 0, 2, int64(8), int64(9)), "killCursors  no-reply", `{"killCursors":"","cursors":[8,9],"$db":""}`},
	{message(OpCommand, "d", "drop", doc(`{"drop":"c"}`), doc(`{"$ssm":{}}`)), "drop d.c", `{"drop":"c","$ssm":{},"$db":"d"}`},
}

func summary(r *Request) string {
	return r.Command + " " + r.Namespace() + map[bool]string{true: " no-reply"}[r.NoReply] + map[bool]string{true: " awaited"}[r.Awaited]
}

func TestRequests(t *testing.T) {
	var parser Parser
	for _, tc := range requestCases {
		for compressor := range Zstd + 1 {
			var r Request
			sent := AppendCompressed(nil, tc.message, compressor)
			if err := parser.Request(sent, &r); err != nil {
				t.Fatalf("%s, %v: %v", tc.summary, compressor, err)
			}
			if summary(&r) != tc.summary || tc.body != "" && asJSON(r.Body) != tc.body {
				t.Errorf("got  %s %s\nwant %s %s", summary(&r), asJSON(r.Body), tc.summary, tc.body)
			}
			if r.Compressor != compressor || r.Op != ParseHeader(tc.message).Op || int(r.Size) != len(sent) || r.ID != 7 || r.Partial {
				t.Errorf("%s, %v: %+v", tc.summary, compressor, r.Message)
			}
		}
	}
}

func TestPartialRequests(t *testing.T) {
	var parser Parser
	for _, tc := range requestCases {
		command, _, _ := strings.Cut(tc.summary, " ")
		for size := HeaderSize; size < len(tc.message); size++ {
			var r Request
			err := parser.Request(tc.message[:size], &r)
			if err != nil || !r.Partial || bsonx.Validate(r.Body) != nil ||
				r.Command != command && r.Command != UnknownCommand && command+r.Command != "explainfind" {
				t.Fatalf("%s cut to %d bytes: %s %s, %v", tc.summary, size, summary(&r), asJSON(r.Body), err)
			}
		}
	}
	var filler strings.Builder
	for i := range 400 {
		filler.WriteRune(rune(0x400 + i*i%997))
	}
	long := msg(doc(`{"find":"c","limit":1,"filter":{"a":1,"b":"` + filler.String() + `"},"$db":"d"}`))
	for _, compressor := range []Compressor{Uncompressed, Noop, Snappy, Zlib} {
		var r Request
		err := parser.Request(AppendCompressed(nil, long, compressor)[:250], &r)
		if err != nil || summary(&r) != "find ?.c" || asJSON(r.Body) != `{"find":"c","limit":1}` {
			t.Errorf("%v: %s %s, %v", compressor, summary(&r), asJSON(r.Body), err)
		}
	}
}

var (
	legacyFind    = &Request{Message: Message{Op: OpQuery}, Command: "find", DB: "d", Collection: "c", LegacyQuery: true}
	legacyGetMore = &Request{Message: Message{Op: OpGetMore}, Command: "getMore", DB: "d", Collection: "c"}
)

var replyCases = []struct {
	message []byte
	to      *Request
	want    Reply
	body    string
}{
	{msg(`{"ok":true}`), nil, Reply{OK: true}, ""},
	{msg(`{"ok":0.0,"code":13}`), nil, Reply{Code: 13}, ""},
	{msg(`{"writeErrors":[],"ok":1}`), nil, Reply{OK: true}, ""},
	{msg(`{"writeConcernError":{"code":64},"writeErrors":[{"code":11000}],"ok":1}`), nil,
		Reply{OK: true, Code: 11000, WriteErrors: true, WriteConcernError: true}, ""},
	{msg(`{"writeConcernError":{"code":64},"ok":1}`), nil, Reply{OK: true, Code: 64, WriteConcernError: true}, ""},
	{msg(`{"cursor":{"firstBatch":[{"ok":1},{"code":11000}]},"nErrors":1,"ok":1}`), nil, Reply{OK: true, Code: 11000, WriteErrors: true}, ""},
	{msg(`{"cursor":{"nextBatch":[],"id":5},"ok":1}`), nil, Reply{OK: true, Tailing: true}, ""},
	{msg(`{"n":0,"writeErrors":[{"code":11000}],"ok":1}`)[:55], nil, Reply{OK: true, WriteErrors: true}, `{"n":0}`},
	{AppendReply(nil, 1, 7, doc(`{"ok":1}`).bytes()), &Request{}, Reply{OK: true}, `{"ok":1}`},
	{message(OpReply, 0, int64(0), 0, 1, doc(`{"ok":0}`)), legacyFind, Reply{OK: true},
		`{"cursor":{"firstBatch":[{"ok":0}],"id":0,"ns":"d.c"},"ok":1.0}`},
	{message(OpReply, 0, int64(5), 3, 2, doc(`{}`), doc(`{}`)), legacyGetMore, Reply{OK: true},
		`{"cursor":{"nextBatch":[{},{}],"id":5,"ns":"d.c"},"ok":1.0}`},
	{message(OpReply, cursorNotFound, int64(0), 0, 0), legacyGetMore, Reply{Code: 43}, ""},
	{message(OpReply, queryFailure, int64(0), 0, 1, doc(`{"$err":"no","code":2}`)), legacyFind, Reply{Code: 2}, `{"ok":0.0,"errmsg":"no","code":2}`},
	{message(OpCommandReply, doc(`{"ok":1}`), doc(`{}`)), nil, Reply{OK: true}, `{"ok":1}`},
}

func TestReplies(t *testing.T) {
	var parser Parser
	for i, tc := range replyCases {
		var r Reply
		err := parser.Reply(tc.message, tc.to, &r)
		want := tc.want
		if err != nil || r.OK != want.OK || r.Code != want.Code || r.WriteErrors != want.WriteErrors ||
			r.WriteConcernError != want.WriteConcernError || r.Tailing != want.Tailing || tc.body != "" && asJSON(r.Body) != tc.body {
			t.Errorf("case %d: %+v %s, %v", i, r, asJSON(r.Body), err)
		}
	}
}

func TestRefusals(t *testing.T) {
	body := doc(`{"insert":"c","documents":[]}`)
	flipped := AppendMsg(nil, 7, 0, ChecksumPresent, body.bytes())
	flipped[4]++
	bomb := func(compressor Compressor) []byte {
		packed := AppendCompressed(nil, message(OpMsg, make([]byte, 1<<20)), compressor)
		binary.LittleEndian.PutUint32(packed[HeaderSize+4:], 100)
		return packed
	}
	for want, refused := range map[string][]byte{
		"unknown opcode 2269":  message(2269, 0),
		"not a request":        AppendReply(nil, 1, 2, body.bytes()),
		"checksum":             flipped,
		"unknown OP_MSG flags": message(OpMsg, 4, byte(0), body),
		"section kind 9":       message(OpMsg, 0, byte(9), body),
		"exactly one body":     message(OpMsg, 0, byte(0), body, byte(0), body),
		`"documents" twice`:    message(OpMsg, 0, byte(0), body, sequence("documents")),
		"empty body":           msg(`{}`),
		"unknown BSON type":    message(OpMsg, 0, byte(0), 8, []byte{0x77, 'a', 0, 0}),
		"ends before":          message(OpKillCursors, 0, 1<<31-1, int64(1)),
		"bytes after":          message(OpGetMore, 0, "d.c", 5, int64(99), 0),
		"decompressed size":    message(OpCompressed, int(OpMsg), MaxMessageSize, byte(1), 0),
		"inside OP_COMPRESSED": message(OpCompressed, int(OpCompressed), 4, byte(0), 0),
		"unknown compressor":   message(OpCompressed, int(OpMsg), 4, byte(9), 0),
		"decompress a noop":    bomb(Noop),
		"decompress a snappy":  bomb(Snappy),
		"decompress a zlib":    bomb(Zlib),
		"decompress a zstd":    bomb(Zstd),
	} {
		if err := new(Parser).Request(refused, &Request{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCompressionAgreesWithTheDriver(t *testing.T) {
	plain := msg(doc(`{"a":"` + strings.Repeat("x", 9999) + `"}`))
	for compressor := Noop; compressor <= Zstd; compressor++ {
		options := driver.CompressionOpts{Compressor: wiremessage.CompressorID(compressor - 1), ZlibLevel: 6, ZstdLevel: 6, UncompressedSize: int32(len(plain) - HeaderSize)}
		theirs, _ := driver.CompressPayload(plain[HeaderSize:], options)
		got, used, err := Decompress(message(OpCompressed, int(OpMsg), options.UncompressedSize, byte(options.Compressor), theirs))
		if named, _ := CompressorNamed(used.String()); err != nil || named != compressor || !bytes.Equal(got, plain) {
			t.Errorf("reading %v: %v", compressor, err)
		}
		got, err = driver.DecompressPayload(AppendCompressed(nil, plain, compressor)[compressedPrefix:], options)
		if err != nil || !bytes.Equal(got, plain[HeaderSize:]) {
			t.Errorf("writing %v: %v", compressor, err)
		}
	}
}

func TestRead(t *testing.T) {
	long := message(OpMsg, make([]byte, 1<<20))
	in := bytes.NewReader(slices.Concat(long, long[:HeaderSize]))
	if got, err := Read(in); err != nil || !bytes.Equal(got, long) {
		t.Fatal(err)
	}
	for _, want := range []error{io.ErrUnexpectedEOF, io.EOF} {
		if _, err := Read(in); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	if _, err := Read(bytes.NewReader(pack(MaxMessageSize+1, 0, 0, int(OpMsg)))); err == nil || !strings.Contains(err.Error(), "message length") {
		t.Error(err)
	}
}

// Whatever parses has a body that is valid at every depth.
func FuzzMessage(f *testing.F) {
	for i, tc := range requestCases {
		f.Add(tc.message)
		f.Add(AppendCompressed(nil, tc.message, Noop+Compressor(i%4)))
	}
	for _, tc := range replyCases {
		f.Add(tc.message)
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		var parser Parser
		var request Request
		if parser.Request(message, &request) == nil && bsonx.Validate(request.Body) != nil {
			t.Fatalf("the request's body is %x", request.Body)
		}
		for _, to := range []*Request{nil, legacyFind, {}} {
			var reply Reply
			if parser.Reply(message, to, &reply) == nil && bsonx.Validate(reply.Body) != nil {
				t.Fatalf("the reply's body is %x", reply.Body)
			}
		}
	})
}
