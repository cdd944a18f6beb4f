package extjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

var everyType = bson.A{
	1.0, math.Copysign(0, -1), 1e21, 1.5e-7, math.NaN(), math.Inf(1), math.Inf(-1),
	"", "a\"\\\n\r\t\x00\x1b\x7f é 😀 \u202e \u009b \U000e0001 \xff",
	bson.D{}, bson.A{}, bson.D{{Key: "\x01", Value: bson.A{bson.D{{Key: "b", Value: nil}}}}},
	bson.Binary{Subtype: 4, Data: []byte("0123456789abcdef")}, bson.Binary{Subtype: 2, Data: []byte("old")},
	bson.Undefined{}, bson.ObjectID{1, 2, 3}, true, false, nil,
	bson.DateTime(0), bson.DateTime(-1), bson.DateTime(1786698002120), bson.DateTime(253402300800000),
	bson.Regex{Pattern: `^a"\d`, Options: "im"}, bson.DBPointer{DB: "a.b", Pointer: bson.ObjectID{9}},
	bson.JavaScript("f()"), bson.Symbol("s"), bson.CodeWithScope{Code: "x", Scope: bson.D{{Key: "x", Value: 1}}},
	int32(math.MinInt32), int64(math.MaxInt64), bson.Timestamp{T: math.MaxUint32, I: 2},
	bson.NewDecimal128(0x303c000000000000, 1999), bson.MinKey{}, bson.MaxKey{},
}

func marshal(t testing.TB, value any) []byte {
	t.Helper()
	doc, err := bson.Marshal(bson.D{{Key: "v", Value: value}})
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

// tokens reads JSON so that only the choice of escapes is lost.
func tokens(t *testing.T, text []byte) []json.Token {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var all []json.Token
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return all
		}
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		all = append(all, token)
	}
}

// driverDiffers reports whether doc has a value that the driver garbles: it
// does not escape a DBPointer, and trusts the inner length of an old binary.
func driverDiffers(doc []byte) bool {
	for _, v := range bsonx.Fields(doc) {
		switch v.Type {
		case bsoncore.TypeDBPointer:
			if namespace, _ := v.DBPointer(); strings.ContainsFunc(namespace, func(r rune) bool { return r > '~' || !verbatim[r] }) {
				return true
			}
		case bsoncore.TypeBinary:
			if inner, _, _ := bsoncore.ReadLength(v.Data[5:]); v.Data[4] == 2 && (len(v.Data) <= 9 || int(inner) != len(v.Data)-9) {
				return true
			}
		case bsoncore.TypeCodeWithScope:
			if _, scope := v.CodeWithScope(); driverDiffers(scope) {
				return true
			}
		default:
			if driverDiffers(bsonx.Nested(v)) {
				return true
			}
		}
	}
	return false
}

func FuzzAgainstDriver(f *testing.F) {
	for _, value := range everyType {
		f.Add(marshal(f, value))
	}
	f.Add(marshal(f, everyType))
	f.Fuzz(func(t *testing.T, doc []byte) {
		if bsonx.Validate(doc) != nil {
			return
		}
		for _, canonical := range []bool{false, true} {
			got := Format{Canonical: canonical}.AppendDocument(nil, doc)
			if !json.Valid(got) || bytes.ContainsFunc(got, func(r rune) bool { return !unicode.IsGraphic(r) }) {
				t.Fatalf("not printable JSON: %q", got)
			}
			if driverDiffers(doc) {
				return
			}
			want, err := bson.MarshalExtJSON(bson.Raw(doc), canonical, false)
			if err == nil && !slices.Equal(tokens(t, got), tokens(t, want)) {
				t.Fatalf("got  %s\nwant %s", got, want)
			}
		}
	})
}

func TestMissingValueIsNull(t *testing.T) {
	if got := AppendValue(nil, bsonx.Value{}); string(got) != "null" {
		t.Errorf("got %s", got)
	}
}

func BenchmarkAppendDocument(b *testing.B) {
	doc := marshal(b, everyType)
	b.SetBytes(int64(len(doc)))
	var out []byte
	for b.Loop() {
		out = Format{}.AppendDocument(out[:0], doc)
	}
}
