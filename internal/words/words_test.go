package words

import "testing"

func TestPhrases(t *testing.T) {
	for want, got := range map[string]string{
		"1 index":         Counted(1, "index"),
		"0 indexes":       Counted(0, "index"),
		"1,200 documents": Counted(1200, "document"),
		"a, b":            FirstFew([]string{"a", "b"}, 2),
		"a, b and 1 more": FirstFew([]string{"a", "b", "c"}, 2),
		"a; 3":            Join("; ", "a", When(false, "%d", 2), When(true, "%d", 3)),
		"aé":              Cut("aé", 3),
		"a…":              Cut("aé", 2),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
