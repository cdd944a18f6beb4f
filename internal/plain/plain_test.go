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
