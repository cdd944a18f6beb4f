package extjson

import (
	"slices"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// verbatim marks the ASCII bytes that need no escape.
var verbatim = func() (table [256]bool) {
	for c := ' '; c <= '~'; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

// AppendString appends s as a JSON string.
func AppendString(dst []byte, s string) []byte {
	// Most strings are short and need no escape. Copying them as they are checked, four bytes at a time, saves a second pass.
	dst = slices.Grow(dst, len(s)+2)
	quoted := dst[len(dst):][:len(s)+2]
	text, i := quoted[1:][:len(s)], 0
	for ; i+4 <= len(s); i += 4 {
		four := s[i : i+4]
		if !verbatim[four[0]] || !verbatim[four[1]] || !verbatim[four[2]] || !verbatim[four[3]] {
			return appendEscaped(dst, s)
		}
		copy(text[i:i+4], four)
	}
	for ; i < len(s); i++ {
		if !verbatim[s[i]] {
			return appendEscaped(dst, s)
		}
		text[i] = s[i]
	}
	quoted[0], quoted[len(s)+1] = '"', '"'
	return dst[:len(dst)+len(quoted)]
}

func appendEscaped(dst []byte, s string) []byte {
	dst = append(dst, '"')
	start := 0
	for at := 0; at < len(s); {
		if verbatim[s[at]] {
			at++
			continue
		}
		r, size := utf8.DecodeRuneInString(s[at:])
		if size == 1 || !unicode.IsGraphic(r) {
			dst = appendEscape(append(dst, s[start:at]...), r)
			start = at + size
		}
		at += size
	}
	return append(append(dst, s[start:]...), '"')
}

func appendEscape(dst []byte, r rune) []byte {
	switch r {
	case '"', '\\':
		return append(dst, '\\', byte(r))
	case '\n':
		return append(dst, `\n`...)
	case '\r':
		return append(dst, `\r`...)
	case '\t':
		return append(dst, `\t`...)
	}
	const digits = "0123456789abcdef"
	for _, unit := range utf16.AppendRune(nil, r) {
		dst = append(dst, '\\', 'u', digits[unit>>12], digits[unit>>8&15], digits[unit>>4&15], digits[unit&15])
	}
	return dst
}
