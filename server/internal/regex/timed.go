package regex

import (
	"os"
	"regexp/syntax"
	"strings"
	"time"
)

// The linear engine takes the product of the pattern's size and the subject's.
// It is timed where the pattern is unusually large and that product is too.
const (
	usualSteps   = 128
	untimedSteps = 1 << 24
)

// programSize is roughly the size of a valid pattern with its counted repeats written out.
func programSize(pattern string) int {
	if !strings.Contains(pattern, "{") {
		return len(pattern)
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return len(pattern)
	}
	return expandedSize(parsed)
}

// Bytes estimates the memory of a pattern once it is compiled.
func Bytes(pattern string) int {
	const overhead, perStep = 2048, 160
	return overhead + perStep*programSize(pattern[:min(len(pattern), maxPattern)])
}

func expandedSize(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += expandedSize(sub) * max(1, re.Min, re.Max)
	}
	return size
}

// timedReader ends a subject early, with err set, once the time limit has passed.
type timedReader struct {
	subject  *strings.Reader
	deadline time.Time
	reads    int
	err      error
}

// timed returns nil where a match is sure to be quick.
func (re *Regexp) timed(s string) *timedReader {
	if re.steps <= usualSteps || re.steps*len(s) <= untimedSteps {
		return nil
	}
	return &timedReader{subject: strings.NewReader(s), deadline: time.Now().Add(timeLimit)}
}

func (r *timedReader) ReadRune() (rune, int, error) {
	const stride = 64
	if r.reads++; r.err != nil || r.reads%stride == 0 && time.Now().After(r.deadline) {
		r.err = os.ErrDeadlineExceeded
		return 0, 0, r.err
	}
	return r.subject.ReadRune()
}
