// Package collation compares strings by a language's rules, as MongoDB's
// collation documents describe them.
package collation

import (
	"fmt"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/collate"
	"golang.org/x/text/language"
	"golang.org/x/text/unicode/norm"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// levelEnd separates the levels of a key. It is below every weight.
const levelEnd = "\x00\x00"

// Parse reads a collation document. The simple collation, which an absent or
// empty document also means, is a nil Collator.
func Parse(spec bsonx.Doc) (bsonx.Collator, error) {
	if !bsonx.Filled(spec) {
		return nil, nil
	}
	o, err := parseOptions(spec)
	if err != nil || o.locale == "simple" {
		return nil, err
	}
	if err := o.check(); err != nil {
		return nil, err
	}
	return &collator{options: o, weights: collate.New(o.tag())}, nil
}

// Same reports whether two collations have the same options.
func Same(a, b bsonx.Collator) bool {
	x, xOK := a.(*collator)
	y, yOK := b.(*collator)
	return xOK == yOK && (!xOK || x.options == y.options)
}

// tag holds the options that the collate package implements. Key adds the others.
func (o *options) tag() language.Tag {
	base, variant, _ := strings.Cut(o.locale, "@collation=")
	tag := fmt.Sprintf("%s-u-ks-level%d-kb-%t", strings.TrimSuffix(base, "_POSIX"), min(o.strength, 3), o.backwards)
	if variant != "" {
		tag += "-co-" + strings.NewReplacer("phonebook", "phonebk", "traditional", "trad").Replace(variant)
	}
	return language.Make(tag)
}

// Bytes is about the memory of a collator.
const Bytes = 10 << 10

type collator struct {
	options
	mu      sync.Mutex
	weights *collate.Collator
	buffer  collate.Buffer
}

func (c *collator) Compare(a, b string) int {
	if a == b {
		return 0
	}
	return strings.Compare(c.Key(a), c.Key(b))
}

func (c *collator) Key(s string) string {
	if c.caseFirst == "upper" {
		s = strings.Map(swapCase, s)
	}
	whole := s
	if c.numericOrdering {
		whole = countDigits(s)
	}
	visible := whole
	if c.alternate == "shifted" {
		visible = strings.Map(c.dropVariable, whole)
	}
	key := c.weigh(visible)
	if c.caseLevel && c.strength <= 2 {
		key += levelEnd + strings.Map(caseOf, visible)
	}
	if c.alternate == "shifted" && c.strength >= 4 {
		key += levelEnd + c.weigh(whole)
	}
	if c.strength == 5 {
		key += levelEnd + norm.NFD.String(s)
	}
	return key
}

func (c *collator) weigh(s string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.buffer.Reset()
	return string(c.weights.KeyFromString(&c.buffer, s))
}

// dropVariable removes the characters that alternate: "shifted" overlooks.
func (c *collator) dropVariable(r rune) rune {
	if unicode.IsSpace(r) || c.maxVariable == "punct" && unicode.IsPunct(r) {
		return -1
	}
	return r
}

func swapCase(r rune) rune {
	if unicode.IsUpper(r) {
		return unicode.ToLower(r)
	}
	return unicode.ToUpper(r)
}

// caseOf is a character's weight at the case level.
func caseOf(r rune) rune {
	switch {
	case unicode.IsUpper(r):
		return 2
	case unicode.IsLetter(r):
		return 1
	}
	return -1
}
