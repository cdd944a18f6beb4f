package bsonx

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

func parse(t *testing.T, text string) Doc {
	t.Helper()
	var doc bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(text), false, &doc); err != nil {
		t.Fatal(err)
	}
	return Doc(doc)
}

func TestEdits(t *testing.T) {
	doc := parse(t, `{"a": 1, "b": [{"c": 2}, 3]}`)
	for want, got := range map[string]Doc{
		`{"a": 1, "b": [{"c": 7}, 3]}`:                WithPath(doc, "b.0.c", Int32(7)),
		`{"a": 1, "b": [{}, 3]}`:                      WithPath(doc, "b.0.c", Value{}),
		`{"a": 1, "b": [{"c": 2}, 3], "d": {"e": 7}}`: WithPath(doc, "d.e", Int32(7)),
		`{"b": [{"c": 2, "i": 0}, 3]}`: Rewrite(doc, func(name string, v Value) Value {
			if name == "a" {
				return Value{}
			}
			return RewriteEach(v, func(i int, element Doc) Doc { return With(element, "i", Int32(int32(i))) })
		}),
	} {
		if !Identical(Document(got), Document(parse(t, want))) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if same := Rewrite(doc, func(_ string, v Value) Value { return v }); &same[0] != &doc[0] {
		t.Error("an unchanged document was copied")
	}
	if Has(doc, "c") || !HasAnywhere(doc, "x", "c") || HasAnywhere(doc, "x") {
		t.Error("c is a nested field, and x is none")
	}
}

func TestHashes(t *testing.T) {
	base := Document(parse(t, `{"a": {"x": 1, "y": 2}, "b": [1, 2]}`))
	for text, want := range map[string][3]bool{
		`{"b": [1, 2], "a": {"y": 2, "x": 1}}`:           {true, true, true},
		`{"a": {"x": 1.0, "y": 2}, "b": [1, 2]}`:         {false, true, false},
		`{"a": {"x": 1, "y": 2}, "b": [2, 1]}`:           {false, false, true},
		`{"a": {"x": 2, "y": 1}, "b": [1, 2]}`:           {},
		`{"a": {"x": 1, "y": 2}, "b": {"0": 1, "1": 2}}`: {},
	} {
		for i, h := range []Hasher{{}, {Number: HashNumber}, {AnyArrayOrder: true}} {
			if equal := h.Hash(base) == h.Hash(Document(parse(t, text))); equal != want[i] {
				t.Errorf("hasher %d on %s: equal is %v", i, text, equal)
			}
		}
	}
	if HashFields(With(base.Data, "z", Null), func(name string) bool { return name == "z" }) != Hash(base) {
		t.Error("a skipped field counts")
	}
}
