package secrets

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/extjson"
)

// doc parses Extended JSON in which <text> stands for binary data.
func doc(t testing.TB, text string) bsonx.Doc {
	t.Helper()
	if before, rest, ok := strings.Cut(text, "<"); ok {
		payload, after, _ := strings.Cut(rest, ">")
		value := bsonx.Value{Type: bsonx.TypeBinary, Data: bsoncore.AppendBinary(nil, 0, []byte(payload))}
		text = before + string(extjson.AppendValue(nil, value)) + after
	}
	var raw bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(text), false, &raw); err != nil {
		t.Fatal(text, err)
	}
	return bsonx.Doc(raw)
}

// In each case, % stands for the secret and then for what Blank makes of it.
var cases = []struct{ body, secret, blanked string }{
	{`{"saslStart":1,"mechanism":"SCRAM-SHA-256","payload":%}`, "<n,,n=app,r=SECRET>", "<n,,n=app,r=***>"},
	{`{"saslStart":1,"mechanism":"PLAIN","payload":%}`, "<\x00app\x00SECRET>", "<\x00app\x00***>"},
	{`{"saslStart":1,"mechanism":"MONGODB-OIDC","payload":%}`, "<\x14\x00\x00\x00\x02jwt\x00SECRET\x00\x00>", "<***>"},
	{`{"saslContinue":1,"conversationId":1,"payload":%}`, "<c=biws,r=x,p=SECRET>", "<***>"},
	{`{"saslContinue":1,"conversationId":1,"payload":%}`, `"U0VDUkVU"`, `"***"`},
	{`{"saslContinue":1,"conversationId":1,"payload":%}`, "<>", "<>"},
	{`{"conversationId":1,"done":false,"payload":%,"ok":1}`, "<r=x,s=SECRET,i=4096>", "<***>"},
	{`{"isMaster":1,"speculativeAuthenticate":{"saslStart":1,"payload":%,"db":"admin"}}`, "<n,,n=app,r=SECRET>", "<n,,n=app,r=***>"},
	{`{"ismaster":true,"speculativeAuthenticate":{"conversationId":1,"done":false,"payload":%},"ok":1}`, "<r=SECRET>", "<***>"},
	{`{"authenticate":1,"user":"app","key":%}`, `"SECRET"`, `"***"`},
	{`{"createUser":"app","pwd":%,"roles":[]}`, `"SECRET"`, `"***"`},
	{`{"updateuser":"app","pwd":%}`, `"SECRET"`, `"***"`},
	{`{"$query":{"createUser":"app","pwd":%},"$readPreference":{"mode":"primary"}}`, `"SECRET"`, `"***"`},
	{`{"setParameter":1,"ldapQueryPassword":%,"logLevel":1,"ldapQueryUser":"app"}`, `"SECRET"`, `"***"`},
	{`{"setParameter":1,"ldapQueryPassword":%,"KeysRotationIntervalSec":5}`, `["SECRET","SECRET2"]`, `"***"`},
	{`{"setParameter":1,"oidcIdentityProviders":[{"issuer":"idp","clientSecret":%}]}`, `"SECRET"`, `"***"`},
	{`{"setClusterParameter":{"vault":{"accessToken":%}}}`, `"SECRET"`, `"***"`},
	{`{"was":%,"ok":1}`, `"SECRET"`, `"***"`},
	{`{"logLevel":0,"ldapQueryPassword":%,"ok":1}`, `"SECRET"`, `"***"`},
	{`{"users":[{"credentials":{"SCRAM-SHA-1":{"iterationCount":1,"storedKey":%}}}],"ok":1}`, `"SECRET"`, `"***"`},
}

func fill(t testing.TB, body, value string) bsonx.Doc {
	return doc(t, strings.Replace(body, "%", value, 1))
}

// frame puts a header before the parts of a message.
func frame(op wire.OpCode, parts ...[]byte) []byte {
	message := slices.Concat(slices.Insert(parts, 0, make([]byte, wire.HeaderSize))...)
	binary.LittleEndian.PutUint32(message, uint32(len(message)))
	binary.LittleEndian.PutUint32(message[12:], uint32(op))
	return message
}

func sequence(docs ...[]byte) []byte {
	content := append([]byte("documents\x00"), slices.Concat(docs...)...)
	return append(bsoncore.AppendInt32([]byte{1}, int32(4+len(content))), content...)
}

// carriers puts a document in every place where a message can have one.
func carriers(body []byte) [][]byte {
	zero, other := make([]byte, 4), []byte(bsonx.Empty)
	sequences := frame(wire.OpMsg, []byte{1, 0, 0, 0}, sequence(other, body, other), []byte{0}, body, sequence(other), sequence(body), zero)
	end := len(sequences) - 4
	binary.LittleEndian.PutUint32(sequences[end:], crc32.Checksum(sequences[:end], crc32.MakeTable(crc32.Castagnoli)))
	messages := [][]byte{
		wire.AppendMsg(nil, 7, 8, 0, body), wire.AppendMsg(nil, 7, 8, wire.ChecksumPresent, body), sequences,
		wire.AppendQuery(nil, 7, "admin", body), wire.AppendReply(nil, 7, 8, body),
		frame(wire.OpCommand, []byte("admin\x00name\x00"), body, other), frame(wire.OpCommandReply, body, other),
		frame(wire.OpInsert, zero, []byte("admin.system.users\x00"), other, body),
		frame(wire.OpUpdate, zero, []byte("admin.system.users\x00"), zero, other, body),
	}
	for _, compressor := range []wire.Compressor{wire.Noop, wire.Snappy, wire.Zlib, wire.Zstd} {
		messages = append(messages, wire.AppendCompressed(nil, messages[0], compressor), wire.AppendCompressed(nil, messages[3], compressor))
	}
	return messages
}

func TestBlank(t *testing.T) {
	for _, c := range cases {
		want := carriers(fill(t, c.body, c.blanked))
		for i, message := range carriers(fill(t, c.body, c.secret)) {
			before := bytes.Clone(message)
			if got, err := Blank(message); err != nil || !bytes.Equal(got, want[i]) {
				t.Errorf("%s in carrier %d: %v\n got %q\nwant %q", c.body, i, err, got, want[i])
			}
			if !bytes.Equal(message, before) {
				t.Errorf("%s in carrier %d: the original was changed", c.body, i)
			}
		}
	}
}

func TestMask(t *testing.T) {
	for _, c := range cases {
		if got := Mask(fill(t, c.body, c.secret)); !bytes.Equal(got, fill(t, c.body, `"***"`)) {
			t.Errorf("got %s", got)
		}
	}
}

func TestApplicationDataIsLeftAlone(t *testing.T) {
	for _, body := range []string{
		`{"_id":1,"conversationId":4,"done":true,"payload":"hello"}`,
		`{"conversationId":4,"payload":"hello"}`,
		`{"insert":"jobs","documents":[{"payload":"x","key":"y","storedKey":"z"}]}`,
		`{"distinct":"jobs","key":"state","query":{"authenticate":true,"key":1}}`,
		`{"explain":"not a document","speculativeAuthenticate":7}`,
	} {
		for i, message := range carriers(doc(t, body)) {
			if got, err := Blank(message); err != nil || !bytes.Equal(got, message) {
				t.Errorf("%s in carrier %d: %q, %v", body, i, got, err)
			}
		}
	}
}

func TestBlankRefusesWhatItCannotRead(t *testing.T) {
	message := wire.AppendMsg(nil, 1, 0, 0, doc(t, `{"createUser":"app","pwd":"SECRET"}`))
	garbled := bytes.Clone(message)
	garbled[wire.HeaderSize+9] = 0x55
	for _, bad := range [][]byte{nil, message[:len(message)-1], garbled} {
		if got, err := Blank(bad); err == nil {
			t.Errorf("%q gave %q", bad, got)
		}
	}
}

// FuzzBlank checks that a blanked message is still whole, and has nothing left to blank.
func FuzzBlank(f *testing.F) {
	for _, c := range cases[:8] {
		for _, message := range carriers(fill(f, c.body, c.secret)) {
			f.Add(message)
		}
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		once, err := Blank(message)
		if err != nil {
			return
		}
		if twice, err := Blank(once); err != nil || !bytes.Equal(once, twice) {
			t.Fatalf("%v\n once %q\ntwice %q", err, once, twice)
		}
	})
}
