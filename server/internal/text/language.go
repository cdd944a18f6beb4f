// Package text is MongoDB's text search: the terms and scores that a text index
// takes from a document, and the terms and phrases of a $text. It holds no data.
package text

import (
	_ "embed"
	"strings"
	"sync"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/danish"
	"github.com/blevesearch/snowballstem/dutch"
	"github.com/blevesearch/snowballstem/english"
	"github.com/blevesearch/snowballstem/finnish"
	"github.com/blevesearch/snowballstem/french"
	"github.com/blevesearch/snowballstem/german"
	"github.com/blevesearch/snowballstem/italian"
	"github.com/blevesearch/snowballstem/norwegian"
	"github.com/blevesearch/snowballstem/romanian"
	"github.com/blevesearch/snowballstem/russian"
	"github.com/blevesearch/snowballstem/spanish"
	"github.com/blevesearch/snowballstem/swedish"
	"github.com/blevesearch/snowballstem/turkish"
)

type language struct {
	name, code string
	stemmer    func(*snowballstem.Env) bool
}

var languages = []language{
	{"english", "en", english.Stem}, {"none", "none", nil},
	{"danish", "da", danish.Stem}, {"dutch", "nl", dutch.Stem}, {"finnish", "fi", finnish.Stem}, {"french", "fr", french.Stem},
	{"german", "de", german.Stem}, {"hungarian", "hu", oldHungarian}, {"italian", "it", italian.Stem},
	{"norwegian", "nb", norwegian.Stem}, {"portuguese", "pt", oldPortuguese}, {"romanian", "ro", romanian.Stem},
	{"russian", "ru", russian.Stem}, {"spanish", "es", spanish.Stem}, {"swedish", "sv", swedish.Stem}, {"turkish", "tr", turkish.Stem},
}

// findLanguage takes a name or a code in any case, and gives nil for one that MongoDB lacks.
func findLanguage(name string) *language {
	name = strings.Map(lowerASCII, name)
	for i, l := range languages {
		if name == l.name || name == l.code {
			return &languages[i]
		}
	}
	return nil
}

//go:embed stopwords.txt
var stopWordList string

// stopWords has a set for the name of each language.
var stopWords = sync.OnceValue(func() map[string]map[string]bool {
	sets := map[string]map[string]bool{}
	for _, paragraph := range strings.Split(stopWordList, "\n\n")[1:] {
		name, words, _ := strings.Cut(paragraph, ":")
		sets[name] = map[string]bool{}
		for word := range strings.FieldsSeq(words) {
			sets[name][word] = true
		}
	}
	return sets
})
