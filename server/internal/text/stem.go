package text

import (
	"strings"
	"unicode/utf8"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/hungarian"
	"github.com/blevesearch/snowballstem/portuguese"
)

// maxStemmed is how many bytes at the end of a word a stemmer sees. Its time grows with the square of that.
const maxStemmed = 512

func (l *language) stem(env *snowballstem.Env, word string) string {
	if l.stemmer == nil || word == "" {
		return word
	}
	head := max(len(word)-maxStemmed, 0)
	for !utf8.RuneStart(word[head]) {
		head++
	}
	env.SetCurrent(word[head:])
	l.stemmer(env)
	return word[:head] + env.Current()
}

// MongoDB has an older release of Snowball, from before two of its stemmers were corrected.

var hungarianLetters = strings.NewReplacer("ő", "õ", "õ", "ő", "ű", "û", "û", "ű")

// oldHungarian knows ő and ű only as õ and û, which have their codes in Latin-1.
func oldHungarian(env *snowballstem.Env) bool {
	env.SetCurrent(hungarianLetters.Replace(env.Current()))
	hungarian.Stem(env)
	env.SetCurrent(hungarianLetters.Replace(env.Current()))
	return true
}

// portugueseSuffixes pairs suffixes of the present stemmer with the Spanish ones that the old one had in
// their place. Both are cut down to rest. Hidden is the suffix with a consonant that no rule knows.
var portugueseSuffixes = []struct{ present, hidden, old, rest string }{
	{"logia", "lokia", "logía", "log"}, {"logias", "lokias", "logías", "log"},
	{"ução", "uñão", "ución", "u"}, {"uções", "uñões", "uciones", "u"},
}

func oldPortuguese(env *snowballstem.Env) bool {
	stem := func(word string) string {
		env.SetCurrent(word)
		portuguese.Stem(env)
		return env.Current()
	}
	word := env.Current()
	for _, suffix := range portugueseSuffixes {
		if head, found := strings.CutSuffix(word, suffix.present); found {
			// All that the other rules do to these words is to shorten them.
			env.SetCurrent(word[:len(stem(head+suffix.hidden))])
			return true
		}
		// Whether a word is long enough to lose any of these suffixes depends only on its head.
		if head, found := strings.CutSuffix(word, suffix.old); found && stem(head+"ução") == head+"u" {
			env.SetCurrent(head + suffix.rest)
			return true
		}
	}
	stem(word)
	return true
}
