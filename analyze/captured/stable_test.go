package captured

import (
	"strings"
	"testing"
)

func TestStableRedaction(t *testing.T) {
	original := marked()
	original.Name = `{"acl.alice@corp": 1} and {"acl.carol@corp": 1}`
	redacted := Redact(NewStableRedactor(), original)
	if redacted.Direct != Text("~") || redacted.List[1] != Text("~") {
		t.Errorf("values can be told apart: %v", redacted.List)
	}
	if first, second, _ := strings.Cut(redacted.Name, " and "); first == second || strings.Contains(redacted.Name, "corp") {
		t.Errorf("the keys became %s", redacted.Name)
	}
	for _, input := range []sample{original, redacted} {
		if got, want := encode(t, Redact(NewStableRedactor(), input)), encode(t, redacted); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
