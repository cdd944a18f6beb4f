package captured

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

func TestContrast(t *testing.T) {
	long := strings.Repeat("x", 600)
	text := bsonx.String
	for _, c := range []struct {
		a, b  bsonx.Value
		wantA string
		wantB string
	}{
		{bsonx.Int32(5), bsonx.Int32(6), `5`, `6`},
		{bsonx.Int32(5), bsonx.Int64(5), `{"$numberInt":"5"}`, `{"$numberLong":"5"}`},
		{bsonx.Int32(5), bsonx.Double(5), `{"$numberInt":"5"}`, `{"$numberDouble":"5.0"}`},
		{bsonx.Object("_id", bsonx.Int32(5)), bsonx.Object("_id", bsonx.Int64(5)), `$numberInt`, `$numberLong`},
		{bsonx.Double(0.3), bsonx.Double(0.30000000000000004), `0.3`, `0.30000000000000004`},
		{text(long + "a"), text(long + "b"), `xa (at byte 600 of 601)"`, `xb (at byte 600 of 601)"`},
		{text("größe"), text("grö\u200bße"), `"größe"`, `"grö\u200bße"`},
		{text("caf\u00e9"), text("cafe\u0301"), `"caf\u00e9"`, `"cafe\u0301"`},
		{text("pay"), text("p\u0430y"), `"pay"`, `"p\u0430y"`},
		{text("a b"), text("a  b"), `"a b"`, `"a \u0020b"`},
		{text("a\xff"), text("a\xfe"), `ff`, `fe`},
		{text("a\n"), text("a\\ "), `"a\n"`, `"a\\ "`},
	} {
		a, b := Contrast(c.a, c.b)
		if !strings.Contains(a.json, c.wantA) || !strings.Contains(b.json, c.wantB) || !json.Valid([]byte(a.json)) || !json.Valid([]byte(b.json)) {
			t.Errorf("got %s and %s, want %s and %s", a, b, c.wantA, c.wantB)
		}
		if pseudonyms := Redact(NewRedactor(), []Value{a, b}); pseudonyms[0] == pseudonyms[1] {
			t.Errorf("%s and %s have one pseudonym", a, b)
		}
	}
}

func FuzzContrast(f *testing.F) {
	f.Add("a", "a ")
	f.Add("é\x00", "è\x01")
	f.Fuzz(func(t *testing.T, x, y string) {
		a, b := Contrast(bsonx.String(x), bsonx.String(y))
		if x != y && a == b || !json.Valid([]byte(a.json)) || !json.Valid([]byte(b.json)) {
			t.Errorf("%s and %s", a, b)
		}
	})
}
