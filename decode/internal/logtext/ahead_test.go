package logtext

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestAheadGivesWhatItsScannerWould(t *testing.T) {
	var text strings.Builder
	for i := range 3 * runEntries {
		line := fmt.Sprintf(`{"t":{"$date":"2026-01-01T00:00:00.000Z"},"s":"I",  "c":"NETWORK",  "id":%d, "ctx":"conn1","msg":"m","attr":{"a":1}}`, i+1)
		if i%100 == 99 {
			line = line[:len(line)-12]
		}
		text.WriteString(line + "\n")
	}
	read := func(ahead bool) (seen []string) {
		scanner := NewScanner(strings.NewReader(text.String()))
		scanner.Skipped = func(first, lines int64, why string) { seen = append(seen, fmt.Sprint("skipped ", first, lines, why)) }
		next := scanner.Next
		if ahead {
			a := NewAhead(scanner)
			defer a.Close()
			next = a.Next
		}
		for {
			var e Entry
			if err := next(&e); err != nil {
				return append(seen, err.Error(), next(&e).Error())
			}
			seen = append(seen, fmt.Sprint(e.ID, e.Line))
		}
	}
	want := read(false)
	if got := read(true); !slices.Equal(got, want) || !strings.Contains(strings.Join(want, " "), "skipped") {
		t.Errorf("got %q\nwant %q", got, want)
	}

	source := strings.NewReader(strings.Repeat(text.String(), 50))
	NewAhead(NewScanner(source)).Close()
	if source.Len() == 0 {
		t.Error("it read on after it was closed")
	}
}
