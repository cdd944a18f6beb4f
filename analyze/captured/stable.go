package captured

import (
	"crypto/sha256"
	"regexp"
)

// blank is what a stable redactor makes of every value.
const blank = "~"

var pseudonyms = regexp.MustCompile(`^~[0-9a-f]{12}$`)

// NewStableRedactor returns a redactor that gives the same result in every process, and changes
// nothing in what it has redacted before. It has no key, so a guess could be checked against a
// pseudonym. Values therefore get none and all become "~". Field names that are data get one,
// without which two indexes could not be told apart.
func NewStableRedactor() *Redactor { return &Redactor{mac: sha256.New(), stable: true} }
