package text

import (
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/blevesearch/snowballstem"
)

// reader turns text in one language into the forms that are compared.
type reader struct {
	*language
	// ascii is set for an index of version 2, to which all other characters are letters without case or diacritics.
	ascii bool
	sensitivity
}

// sensitivity says which differences between words count. The keys of an index have none.
type sensitivity struct{ keepCase, keepDiacritics bool }

func (r reader) separates(c rune) bool {
	if c < utf8.RuneSelf {
		return separatesASCII[c] && (c != '\'' || r.code != "en")
	}
	return !r.ascii && separates(c)
}

func (r reader) lower(s string) string {
	switch {
	case r.ascii:
		return strings.Map(lowerASCII, s)
	case r.code == "tr":
		return strings.Map(foldTurkishCase, s)
	}
	return strings.Map(foldCase, s)
}

func (r reader) bare(s string) string {
	if r.ascii || r.keepDiacritics {
		return s
	}
	return strings.Map(bare, s)
}

const byteOrderMark = "\ufeff"

// terms iterates over the stems of the words in s. It passes over stop words unless all is set.
func (r reader) terms(s string, all bool) iter.Seq[string] {
	return func(yield func(string) bool) {
		env, stops := snowballstem.NewEnv(""), stopWords()[r.name]
		if !r.ascii {
			s = strings.ReplaceAll(s, byteOrderMark, "")
		}
		for word := range strings.FieldsFuncSeq(s, r.separates) {
			lower := r.lower(word)
			if !all && stops[lower] {
				continue
			}
			if !r.keepCase {
				word = lower
			}
			if !yield(r.bare(r.stem(env, word))) {
				return
			}
		}
	}
}

// phrase gives the form in which phrases are looked for in a text. In Turkish it never has case.
func (r reader) phrase(s string) string {
	if r.ascii && !r.keepCase {
		s = readable(s)
	}
	if !r.keepCase || r.code == "tr" && !r.ascii {
		s = r.lower(s)
	}
	return r.bare(s)
}

// readable gives the part of a string that MongoDB searches, which ends at a zero byte.
func readable(s string) string {
	s, _, _ = strings.Cut(s, "\x00")
	return strings.ToValidUTF8(s, string(utf8.RuneError))
}
