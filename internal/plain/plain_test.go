package plain

import "testing"

func TestText(t *testing.T) {
	for in, want := range map[string]string{
		"größe → 9":    "größe → 9",
		"a\x1b[2Jb\nc": `a\x1b[2Jb\nc`,
		"\xff\u202e":   `\xff\u202e`,
	} {
		if got := Text(in); got != want {
			t.Errorf("Text(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestShell(t *testing.T) {
	for in, want := range map[string]string{
		"logs/a.pcap":  "logs/a.pcap",
		"":             "''",
		"$(id) it's\n": `'$(id) it'\''s\n'`,
	} {
		if got := Shell(in); got != want {
			t.Errorf("Shell(%q) = %s, want %s", in, got, want)
		}
	}
}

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
