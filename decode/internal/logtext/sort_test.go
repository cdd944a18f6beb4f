package logtext

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/testutil/growthtest"
)

// busyLog has entries that share their millisecond, and some that a thread wrote late.
func busyLog(n int, late bool) (log []string) {
	for i := range n {
		millis := 10 + i/2*20
		if late && i%7 == 3 {
			millis -= 5
		}
		log = append(log, written(millis, fmt.Sprintf(`"n":%d`, i)))
	}
	return log
}

func backwards(log []string) []string {
	log = slices.Clone(log)
	slices.Reverse(log)
	return log
}

func sortedTexts(t *testing.T, log []string, runSize int) (texts []string) {
	t.Helper()
	sorter := NewSorter(NewScanner(strings.NewReader(lines(log))), runSize < foresight)
	defer sorter.Close()
	sorter.runSize = runSize
	got := readAll(sorter.Next)
	if !errors.Is(got.err, io.EOF) {
		t.Fatal(got.err)
	}
	for _, e := range got.entries {
		if !strings.HasSuffix(log[e.Line-1], e.Text) {
			t.Fatalf("line %d is not %s", e.Line, e.Text)
		}
		texts = append(texts, e.Text)
	}
	return texts
}

func TestSorting(t *testing.T) {
	log, exact := busyLog(6000, true), busyLog(6000, false)
	setBack := slices.Concat(log[:4000], log[3000:])
	var distinct, odd, even []string
	for pair := range slices.Chunk(exact, 2) {
		distinct = append(distinct, pair[0])
	}
	for pair := range slices.Chunk(distinct, 2) {
		odd, even = append(odd, "a | "+pair[0]), append(even, "b | "+pair[1])
	}
	seconds := slices.Collect(slices.Chunk(exact, 100))
	slices.Reverse(seconds)
	shuffled := slices.Clone(distinct)
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	for name, c := range map[string]struct{ given, want []string }{
		"as written":                    {log, log},
		"a clock that is set back":      {setBack, setBack},
		"newest first":                  {backwards(log), log},
		"newest first, within a second": {backwards(log[:9]), log[:9]},
		"joined, the newer first":       {slices.Concat(exact[3000:], exact[:3000]), exact},
		"newest first, the older first": {slices.Concat(backwards(exact[:3000]), backwards(exact[3000:])), exact},
		"newest second first":           {slices.Concat(seconds...), exact},
		"in no order":                   {shuffled, distinct},
		"server after server":           {slices.Concat(odd, even), distinct},
		"each server newest first":      {slices.Concat(backwards(odd), backwards(even)), distinct},
	} {
		for _, size := range []int{runSize, 50_000} {
			if got := sortedTexts(t, c.given, size); !slices.Equal(got, c.want) {
				t.Errorf("%s, in runs of %d: %d entries, not in the order of the %d", name, size, len(got), len(c.want))
			}
		}
	}
}

// BenchmarkGrowth has the texts that make a scanner search the same bytes again.
func BenchmarkGrowth(b *testing.B) {
	for name, unit := range map[string]string{
		"openings": `{"a":`, "openings with padding": `{"a":[` + strings.Repeat("1,", 5000), "starts": entryStart, "cut lines": entryStart + `"x` + "\n",
		"quotes": `'{\"`, "rows": `1,"{""a""` + "\n", "pieces": sample[0][:100] + strings.Repeat("\n"+strings.Repeat("x", 2000), 500) + "\n",
		"newest first": lines(backwards(busyLog(1000, false))),
	} {
		b.Run(name, func(b *testing.B) {
			growthtest.Run(b, 100<<20, func(b *testing.B, size int) {
				b.SetBytes(int64(size))
				for b.Loop() {
					chunk := strings.Repeat(unit, 1+chunkSize/len(unit))
					parts := make([]io.Reader, size/len(chunk))
					for i := range parts {
						parts[i] = strings.NewReader(chunk)
					}
					sorter := NewSorter(NewScanner(io.MultiReader(parts...)), false)
					for e, err := new(Entry), error(nil); err == nil; {
						err = sorter.Next(e)
					}
					sorter.Close()
				}
			})
		})
	}
}
