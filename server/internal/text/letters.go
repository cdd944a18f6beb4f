package text

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// MongoDB's classes of characters are those of Unicode 8.0. Here they are Go's,
// less the characters that came later and the few whose properties have changed.
var (
	known = rangetable.Assigned("8.0.0")
	// laterDiacritics were characters in 8.0, but not yet diacritics.
	laterDiacritics = &unicode.RangeTable{
		R16: []unicode.Range16{
			{0x1063, 0x1064, 1}, {0x1069, 0x106d, 1}, {0x135d, 0x135f, 1}, {0x1714, 0x1714, 1}, {0x1abe, 0x1abe, 1},
			{0x1dfc, 0x1dfc, 1}, {0xa700, 0xa716, 1}, {0xa789, 0xa78a, 1},
		},
		R32: []unicode.Range32{{0x11046, 0x11046, 1}, {0x16b30, 0x16b36, 1}},
	}
)

// separatesASCII says which ASCII characters end a word.
var separatesASCII = func() (table [utf8.RuneSelf]bool) {
	for r := range rune(utf8.RuneSelf) {
		table[r] = unicode.In(r, unicode.Pattern_Syntax, unicode.White_Space)
	}
	return table
}()

// separates reports whether a character beyond ASCII ends a word.
func separates(r rune) bool {
	switch {
	case r == 0x166d || unicode.Is(unicode.Pattern_Syntax, r):
		return true
	case r == 0x61e || unicode.IsLetter(r):
		return false
	}
	return unicode.In(r, unicode.White_Space, unicode.Dash, unicode.Hyphen, unicode.Quotation_Mark, unicode.Terminal_Punctuation) && unicode.Is(known, r)
}

func lowerASCII(r rune) rune {
	if r >= 'A' && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}

// foldCase is Unicode's simple case folding.
func foldCase(r rune) rune {
	switch {
	case r < utf8.RuneSelf:
		return lowerASCII(r)
	case r == 'İ' || r == 'ı':
		return r
	case unicode.Is(unicode.Cherokee, r):
		return unicode.ToUpper(r)
	}
	if folded := unicode.ToLower(unicode.ToUpper(r)); folded != r && unicode.Is(known, r) && unicode.Is(known, folded) {
		return folded
	}
	return r
}

func foldTurkishCase(r rune) rune {
	switch r {
	case 'I':
		return 'ı'
	case 'İ':
		return 'i'
	}
	return foldCase(r)
}

// dropDiacritic gives -1 for a character that is itself a diacritic.
func dropDiacritic(r rune) rune {
	if unicode.Is(unicode.Diacritic, r) && unicode.Is(known, r) && !unicode.Is(laterDiacritics, r) {
		return -1
	}
	return r
}

// bare gives a character without its diacritics, if one character is left, and -1 if none is.
func bare(r rune) rune {
	switch {
	case r == '^' || r == '`':
		return -1
	case r < utf8.RuneSelf:
		return r
	case dropDiacritic(r) < 0:
		return -1
	}
	var room [utf8.UTFMax]byte
	parts := norm.NFD.Properties(utf8.AppendRune(room[:0], r)).Decomposition()
	if parts == nil || !unicode.Is(known, r) {
		return r
	}
	rest := norm.NFC.String(strings.Map(dropDiacritic, string(parts)))
	if base, size := utf8.DecodeRuneInString(rest); size > 0 && size == len(rest) {
		return base
	}
	return r
}
