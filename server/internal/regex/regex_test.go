package regex

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

func code(err error) mongo.Code {
	if e, ok := errors.AsType[*errs.Error](err); ok {
		return e.Code
	}
	return 0
}

var cases = []struct{ pattern, options, subject, want string }{
	{`b(x)?(c)`, "", "abc", "[1 3 -1 -1 2 3]"},
	{`(?<n>é)(?=b)(b)`, "", "éébc", "[2 5 2 4 4 5]"},
	{`a$`, "", "a\n", "[0 1]"},
	{`a\z`, "", "a\n", "[]"},
	{`^$`, "m", "a\n", "[]"},
	{`\s`, "", "a\v", "[1 2]"},
	{`[\h]\H`, "", "a\tb", "[1 3]"},
	{`(?=a)\ba`, "", "éa", "[2 3]"},
	{`a\Rb`, "", "a\r\nb", "[0 4]"},
	{`\Q.*\E+`, "", "a.**", "[1 4]"},
	{`(ab)*+ab`, "", "abab", "[]"},
	{`a [ ] b # comment`, "x", "a b", "[0 3]"},
	{`(?x: a ) b(?#comment)`, "", "a b", "[0 3]"},
	{`[]a[]+`, "", "x[a]", "[1 4]"},
	{`(?P<n>a)(?P=n)\g1`, "i", "aAa", "[0 3 0 1]"},
	{`a{,2}`, "", "a{,2}", "[0 5]"},
}

func TestFind(t *testing.T) {
	for _, c := range cases {
		re, err := Compile(c.pattern, c.options)
		if err != nil {
			t.Errorf("%s: %v", c.pattern, err)
			continue
		}
		if got, err := re.Find(c.subject); fmt.Sprint(got) != c.want || err != nil {
			t.Errorf("%s in %q: got %v, %v, want %s", c.pattern, c.subject, got, err, c.want)
		}
	}
}

func TestAllSeesWhatPrecedesEachMatch(t *testing.T) {
	re, _ := Compile(`\ba`, "")
	var got [][]int
	for match := range re.All("aa é a") {
		got = append(got, match)
	}
	if fmt.Sprint(got) != "[[0 1] [6 7]]" {
		t.Errorf("got %v", got)
	}
}

func TestInvalidPatterns(t *testing.T) {
	for _, pattern := range []string{`(`, `)`, `[a`, `*`, `a**`, `\`, `\y`, `a{2,1}`, `[:alpha:]`, `(?<=a*)b`, strings.Repeat("a", maxPattern+1)} {
		if _, err := Compile(pattern, ""); code(err) != 51091 {
			t.Errorf("%.20s: got %v", pattern, err)
		}
	}
}

func TestLargePatternIsCutShort(t *testing.T) {
	t.Parallel()
	re, _ := Compile(strings.Repeat(`(?:a?){1000}`, 20)+"b", "")
	if _, err := re.Match(strings.Repeat("a", 4<<20)); code(err) != 51156 {
		t.Errorf("got %v", err)
	}
}

func TestBacktrackingIsCutShort(t *testing.T) {
	t.Parallel()
	subject := strings.Repeat("a", 200) + "!"
	linear, _ := Compile(`^(a|aa)+$`, "")
	if matched, err := linear.Match(subject); matched || err != nil {
		t.Errorf("without look-around: %t, %v", matched, err)
	}
	backtracking, _ := Compile(`^(?=a)(a|aa)+$`, "")
	if _, err := backtracking.Match(subject); code(err) != 51156 {
		t.Errorf("with look-around: %v", err)
	}
}

// FuzzPattern requires that Match and Find agree, on offsets within the subject.
func FuzzPattern(f *testing.F) {
	for _, c := range cases {
		f.Add(c.pattern, c.options, c.subject)
	}
	f.Fuzz(func(t *testing.T, pattern, options, subject string) {
		re, err := Compile(pattern, options)
		if err != nil || !utf8.ValidString(subject) {
			return
		}
		matched, matchErr := re.Match(subject)
		found, findErr := re.Find(subject)
		if matchErr == nil && findErr == nil && (matched != (found != nil) || matched && found[1] > len(subject)) {
			t.Errorf("Match gives %t and Find %v", matched, found)
		}
	})
}
