// Package fieldname tells the field names that a programmer chose from those
// that are data: a user, a token or a tenant that is the key of a map.
//
// A part of a path is a programmer's name only if both of these hold:
//
//   - It looks like a programmer's identifier: ASCII words in camel or snake case, with at most three digits, and not a
//     jumble of letters as a random token is. One or two numbers below 1,000 in a row are shown too, as positions in
//     arrays.
//   - Its parent is not a map. A field is a map, in every collection, once one collection shows in it 20 different keys
//     with values of one type, three keys that are no identifiers, or a key with a dot. At the top level of a
//     collection it takes 100 such keys, in one document or in commands of one form.
//
// analyze and replay look for maps in every query and in a sample of the documents, and a watcher in what it has seen
// so far. In a map with fewer keys, a plain word such as bob cannot be told from a field's name. Nor can one that dots
// set apart in a path, as in acl.bob.smith@corp, unless a stored document shows such a key whole.
package fieldname

import "strings"

const (
	maxLength = 64
	// maxDigits lets in sha256 and address2, and keeps out serial numbers.
	maxDigits = 3
	// maxAbbreviation is the length up to which a word need not be pronounceable.
	maxAbbreviation = 4
	// maxCapitals is the length past which a word in capitals is unusual.
	maxCapitals = 10
	// maxOddity is what the words of an identifier may add up to. It rejects about 1 in 100 of the
	// names in a sample of Go and TypeScript libraries, and 99 in 100 random tokens of 16 characters.
	maxOddity = 4
)

// followers has, for each letter, the consonants that commonly follow it within a word or an abbreviation.
var followers = [...]string{
	'a': "bcdfghjklmnprstvwxyz", 'b': "bcjlrsty", 'c': "cfhklrstyz", 'd': "bdglmnprstxy",
	'e': "bcdfghjklmnpqrstvwxyz", 'f': "fglrsty", 'g': "ghlmnrsty", 'h': "dlmnrty",
	'i': "bcdfgjklmnpqrstvxz", 'j': "s", 'k': "gnsty", 'l': "bcdfgklmpstvy",
	'm': "bdlmpsty", 'n': "cdfghklmnrstvyz", 'o': "bcdfghjklmnprstvwxyz", 'p': "cdhlprstwy",
	'q': "lt", 'r': "bcdfgklmnprstvwyz", 's': "cfghklmnpqrstwyz", 't': "chlmnprstwxyz",
	'u': "bcdfghklmnprstxyz", 'v': "g", 'w': "dhlnrs", 'x': "cmnpty",
	'y': "blmnprstw", 'z': "hy",
}

// IsIdentifier reports whether a name looks like one that a programmer chose:
// ASCII words in camel or snake case, with few digits. A random token has the
// same characters, but mixes them as words do not.
func IsIdentifier(name string) bool {
	if name == "" || len(name) > maxLength || isDigit(name[0]) {
		return false
	}
	digits, oddity := 0, 0
	for start, end := 0, 0; start < len(name); start = end {
		end = wordEnd(name, start)
		switch c := name[start]; {
		case c == '_':
		case isDigit(c):
			digits += end - start
			oddity++
		case isLower(c) || isUpper(c):
			oddity += wordOddity(name[start:end]) + jointOddity(name[:start], name[start:end])
		default:
			return false
		}
	}
	return digits <= maxDigits && oddity <= maxOddity
}

// wordEnd returns the end of the word or the number at start. Any other character stands alone.
func wordEnd(name string, start int) int {
	first, end := name[start], start+1
	switch {
	case isDigit(first):
		return runEnd(name, end, isDigit)
	case isLower(first), isUpper(first) && runEnd(name, end, isLower) > end:
		return runEnd(name, end, isLower)
	case isUpper(first):
		// In HTTPStatus, the last capital begins the next word.
		end = runEnd(name, end, isUpper)
		if runEnd(name, end, isLower) > end {
			end--
		}
	}
	return end
}

func runEnd(name string, at int, in func(byte) bool) int {
	for at < len(name) && in(name[at]) {
		at++
	}
	return at
}

// wordOddity grows with the pairs of letters that words seldom have.
func wordOddity(word string) int {
	const toLower = 'a' - 'A'
	rare := 0
	for i := 1; i < len(word); i++ {
		first, second := word[i-1]|toLower, word[i]|toLower
		isVowel := second == 'u' || first != 'q' && strings.IndexByte("aeio", second) >= 0
		if !isVowel && strings.IndexByte(followers[first], second) < 0 {
			rare++
		}
	}
	switch {
	case len(word) <= 2:
		return rare
	case len(word) <= maxAbbreviation:
		return 2 * min(rare, 1)
	case len(word) > maxCapitals && isUpper(word[1]):
		rare++
	}
	return 2 * rare
}

// jointOddity grows where case and digits change more often than words begin.
func jointOddity(before, word string) (oddity int) {
	if before == "" || before[len(before)-1] == '_' {
		return 0
	}
	isAcronym := isUpper(word[len(word)-1])
	if isDigit(before[len(before)-1]) && (isAcronym || isLower(word[0])) {
		oddity++
	}
	if isAcronym {
		oddity++
	}
	if len(word) <= 2 {
		oddity++
	}
	return oddity
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func isLower(c byte) bool { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }
