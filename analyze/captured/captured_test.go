package captured

import (
	"encoding/json"
	"strings"
	"testing"
)

type sample struct {
	Name    string
	Direct  Value
	Absent  Value `json:",omitzero"`
	List    []Value
	Pointer *struct{ Value Value }
	ByName  map[string]Value
}

func marked() sample {
	v := Text("marker")
	return sample{
		Name: "kept", Direct: v, List: []Value{v, Text("other")},
		Pointer: &struct{ Value Value }{v}, ByName: map[string]Value{"k": v},
	}
}

func encode(t *testing.T, s sample) string {
	t.Helper()
	text, err := json.Marshal(s)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestRedactReachesEveryValueOfACopy(t *testing.T) {
	original := marked()
	redacted := Redact(NewRedactor(), original)
	if text := encode(t, redacted); strings.Contains(text, "marker") || !strings.Contains(text, "kept") || !redacted.Absent.IsZero() {
		t.Errorf("redacted to %s", text)
	}
	if redacted.Direct != redacted.List[0] || redacted.Direct == redacted.List[1] {
		t.Errorf("pseudonyms do not follow equality: %v, %v", redacted.Direct, redacted.List)
	}
	if redacted.Direct == Redact(NewRedactor(), original).Direct {
		t.Error("two redactors share a key")
	}
	if encode(t, original) != encode(t, marked()) {
		t.Error("the original was changed")
	}
}

func TestRoundTrip(t *testing.T) {
	var read sample
	if err := json.Unmarshal([]byte(encode(t, marked())), &read); err != nil {
		t.Fatal(err)
	}
	if read.Direct != Text("marker") || !read.Absent.IsZero() {
		t.Errorf("read %+v", read)
	}
}

func TestLongValuesAreCutButStayDistinct(t *testing.T) {
	long := strings.Repeat("\"\x01é", 5000)
	a, b := Text(long+"a"), Text(long+"b")
	if a == b || len(a.String()) > maxLength || !json.Valid([]byte(a.String())) {
		t.Errorf("cut to %s and %s", a, b)
	}
}
