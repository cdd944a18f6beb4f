// Package generated recognises the parts of a database's or a collection's name that a test suite makes up for each run.
package generated

import (
	"regexp"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Wildcard stands for what was made up.
const Wildcard = "*"

// Part matches one part of a name. Parts end at punctuation.
var Part = regexp.MustCompile(`[\pL\pN*]+`)

var (
	// uuidOrTime matches what has punctuation of its own.
	uuidOrTime = regexp.MustCompile(`(?i)[0-9a-f]{8}([-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|20\d\d[-_]?\d\d[-_]?\d\d[T_-]\d\d([-_:]?\d\d){2}([-_.]?\d+)?Z?`)
	numbered   = regexp.MustCompile(`^([A-Za-z]*)(\d+)$`)
	date       = regexp.MustCompile(`^20[0-4]\d((0[1-9]|1[0-2])([0-3]\d([0-2]\d)?)?)?$`)
	year       = regexp.MustCompile(`20\d\d`)
	hex        = regexp.MustCompile(`^([A-Za-z]*?)([0-9a-f]{8,}|[0-9A-F]{8,})$`)
	shortHex   = regexp.MustCompile(`^[0-9a-f]{6,7}$`)
	token      = regexp.MustCompile(`^[0-9A-Za-z]{6,}$`)
	// stretch is a wildcard with the numbers and wildcards beside it, such as a process id and a counter.
	stretch = regexp.MustCompile(`(^|[-_.])(?:\d+[-_.])+\*|\*(?:[-_.]?\*|[-_.]\d+\b)+`)
	ofTests = regexp.MustCompile(`(?i)(^|[^a-z])((py|unit)?test(s|ing|db)?|jest|vitest|spec|ci|e2e|te?mp|worker|gw)([^a-z]|$)`)
)

const (
	// longNumber is more digits than a year or a version has.
	longNumber = 5
	// shortestHex is how many hex digits no word ends in.
	shortestHex = 8
	// lettersPerVowel is more than words have. Random letters have five.
	lettersPerVowel = 4
)

// Namespace returns a namespace, or a database alone, with a [Wildcard] for what is plainly made up.
func Namespace(namespace string) string {
	ns := mongo.ParseNamespace(namespace)
	return mongo.Namespace{DB: Database(ns.DB), Collection: Name(ns.Collection)}.String()
}

// Name returns a name with a [Wildcard] for each UUID, ObjectId, time, long number and run of random characters.
// It keeps dates and small numbers, as in events_2026 and users_v2, which tell real collections apart.
func Name(name string) string {
	return joined(Part.ReplaceAllStringFunc(uuidOrTime.ReplaceAllString(name, Wildcard), masked))
}

// Database is [Name] for a database, where the number of a [Worker] is made up too.
func Database(name string) string {
	name = Name(name)
	if !ofTests.MatchString(name) {
		return name
	}
	return joined(Part.ReplaceAllStringFunc(name, func(part string) string {
		m := numbered.FindStringSubmatch(part)
		if m == nil || date.MatchString(m[2]) || m[1] != "" && m[1] != "w" && m[1] != "db" && !ofTests.MatchString(m[1]) {
			return part
		}
		return m[1] + Wildcard
	}))
}

// Worker reports whether a database is one of a numbered series for tests, such as shop_test_3 or shop_gw0.
// Such names recur, but which tests use which of them is chance.
func Worker(database string) bool { return Database(database) != Name(database) }

func joined(name string) string {
	for {
		shorter := stretch.ReplaceAllString(name, "${1}"+Wildcard)
		if shorter == name {
			return name
		}
		name = shorter
	}
}

func masked(part string) string {
	n, h := numbered.FindStringSubmatch(part), hex.FindStringSubmatch(part)
	switch {
	case n != nil && date.MatchString(n[2]):
		return part
	case h != nil && h[1] == "", shortHex.MatchString(part) && strings.ContainsAny(part, "0123456789"):
		return Wildcard
	case h != nil && fieldname.IsIdentifier(h[1]) && (n == nil || len(n[2]) < shortestHex):
		return h[1] + Wildcard
	case n != nil && len(n[2]) >= longNumber:
		return n[1] + Wildcard
	case n == nil && random(part):
		return Wildcard
	}
	return part
}

// random is stricter than [fieldname.IsIdentifier], since collections are often named by words without a break between them.
func random(part string) bool {
	if !token.MatchString(part) || fieldname.IsIdentifier(year.ReplaceAllString(part, "_")) {
		return false
	}
	vowels := 0
	for _, c := range strings.ToLower(part) {
		if strings.ContainsRune("aeiou", c) {
			vowels++
		}
	}
	return vowels*lettersPerVowel <= len(part)
}
