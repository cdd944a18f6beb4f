package rehearsal

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	const second = int64(time.Second)
	for text, want := range map[string]Plan{
		"crash":                      {Kind: Crash, At: defaultAt, For: time.Second},
		"lost-reply:every=3":         {Kind: LostReply, At: Wait{false, 3, 3}, Every: Wait{false, 3, 3}, For: time.Second},
		"lag:at=10-50, for=2m":       {Kind: Lag, At: Wait{false, 10, 50}, For: 2 * time.Minute},
		"rollback:at=1,every=2s-10s": {Kind: Rollback, At: Wait{false, 1, 1}, Every: Wait{true, 2 * second, 10 * second}, For: time.Second},
	} {
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("%s gives %+v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"":                 "choose from lost-reply, step-down",
		"failover":         "there is no event",
		"crash:after=1":    "the settings are",
		"crash:at=1,at=2":  "twice",
		"crash:at":         "above zero",
		"crash:at=0":       "above zero",
		"crash:at=5-1":     "above zero",
		"crash:at=5-10s":   "above zero",
		"crash:for=3":      "such as 2s",
		"step-down:for=1s": "takes no time",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("crash:at=1-9223372036854775807,every=1s-2h,for=1ms")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Parse(text)
		if n := p.At.Pick(rand.New(rand.NewPCG(1, 2))); err == nil && (n <= 0 || n < p.At.Least || n > p.At.Most || p.For <= 0) {
			t.Errorf("%q gives %+v, and the wait %d", text, p, n)
		}
	})
}
