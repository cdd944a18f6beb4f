// Package regex runs MongoDB's regular expressions, which are PCRE's.
//
// It prefers the standard library's linear-time engine, and turns to a
// backtracking one, under a time limit, for what that cannot express.
package regex

import (
	"iter"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

const (
	// maxPattern is the longest pattern in bytes, as in MongoDB.
	maxPattern = 32764
	// timeLimit bounds one match.
	timeLimit = 2 * time.Second
	// maxStack bounds the backtracking stack of one match, in words.
	maxStack = 1 << 22
	// The cache holds this many patterns of at most this many bytes.
	cacheSize, maxCachedPattern = 256, 256
)

// Regexp is a compiled pattern. It is safe for concurrent use.
type Regexp struct {
	// linear is nil if the pattern needs backtracking.
	linear *regexp.Regexp
	// steps is roughly the most that linear does for one character.
	steps int
	// anchored says that the pattern has ^ or $, which PCRE reads differently before a final newline.
	anchored     bool
	backtracking func() (*regexp2.Regexp, error)
}

type source struct{ pattern, options string }

// cache spares applications, which repeat a few patterns, their compilation.
var cache, _ = lru.New[source, *Regexp](cacheSize)

// Compile reads a pattern and its option letters. An invalid pattern is error
// 51091, and an invalid option 51108.
func Compile(pattern, options string) (*Regexp, error) {
	if re, ok := cache.Get(source{pattern, options}); ok {
		return re, nil
	}
	re, err := compile(pattern, options)
	if err == nil && len(pattern)+len(options) <= maxCachedPattern {
		cache.Add(source{strings.Clone(pattern), strings.Clone(options)}, re)
	}
	return re, err
}

func compile(pattern, options string) (*Regexp, error) {
	var flags string
	for _, option := range options {
		switch option {
		case 'i', 'm', 's':
			flags += "(?" + string(option) + ")"
		case 'x', 'u':
		default:
			return nil, errs.New(51108, "invalid flag in regex options: %c", option)
		}
	}
	if len(pattern) > maxPattern {
		return nil, invalid("pattern is too long")
	}
	extended := strings.Contains(options, "x")
	linear, err := translate(pattern, extended, false)
	if err != nil {
		return nil, err
	}
	backtracking, _ := translate(pattern, extended, true) // It fails where the first did.
	re := &Regexp{anchored: strings.ContainsAny(linear, "^$")}
	re.backtracking = sync.OnceValues(func() (*regexp2.Regexp, error) {
		compiled, err := regexp2.Compile(flags+backtracking, regexp2.RE2,
			regexp2.OptionMaintainCaptureOrder(), regexp2.OptionMaxBacktrackingStackSize(maxStack))
		if err != nil {
			return nil, invalid(err.Error())
		}
		compiled.MatchTimeout = timeLimit
		return compiled, nil
	})
	if re.linear, err = regexp.Compile(flags + linear); err != nil {
		if _, err := re.backtracking(); err != nil {
			return nil, err
		}
	} else {
		re.steps = programSize(linear)
	}
	return re, nil
}

func invalid(reason string) error {
	return errs.New(51091, "Regular expression is invalid: %s", reason)
}

func (re *Regexp) isLinear(s string) bool {
	return re.linear != nil && (!re.anchored || !strings.HasSuffix(s, "\n"))
}

// Match reports whether the pattern occurs in s.
func (re *Regexp) Match(s string) (bool, error) {
	if re.isLinear(s) {
		if in := re.timed(s); in != nil {
			matched := re.linear.MatchReader(in)
			return matched, overLimit(in.err)
		}
		return re.linear.MatchString(s), nil
	}
	compiled, err := re.backtracking()
	if err != nil {
		return false, err
	}
	matched, err := compiled.MatchString(s)
	return matched, overLimit(err)
}

// Find returns the first match, or nil. It is a start and an end offset for
// the whole match and then for each group, -1 for a group that took no part.
func (re *Regexp) Find(s string) ([]int, error) {
	if !re.isLinear(s) {
		for match, err := range re.All(s) {
			return match, err
		}
		return nil, nil
	}
	if in := re.timed(s); in != nil {
		match := re.linear.FindReaderSubmatchIndex(in)
		return match, overLimit(in.err)
	}
	return re.linear.FindStringSubmatchIndex(s), nil
}

// All yields successive matches, each as [Regexp.Find] gives it. An error is the last.
func (re *Regexp) All(s string) iter.Seq2[[]int, error] {
	return func(yield func([]int, error) bool) {
		compiled, err := re.backtracking()
		if err != nil {
			yield(nil, err)
			return
		}
		match, err := compiled.FindStringMatch(s)
		for ; match != nil; match, err = compiled.FindNextMatch(match) {
			if !yield(offsets(match), nil) {
				return
			}
		}
		if err != nil {
			yield(nil, overLimit(err))
		}
	}
}

func offsets(match *regexp2.Match) []int {
	var all []int
	for _, group := range match.Groups() {
		start, size := -1, 0
		if len(group.Captures) > 0 {
			start, size = group.ByteRange()
		}
		all = append(all, start, start+size)
	}
	return all
}

// overLimit hides the engine's own message, which quotes the whole subject.
func overLimit(err error) error {
	if err == nil {
		return nil
	}
	return errs.New(51156, "Regular expression ran past its limit of %v or of its stack", timeLimit)
}
