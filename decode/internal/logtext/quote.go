package logtext

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// quoted scans a string with the escapes of JSON. Any other quote may be a stray one, so it alone is passed.
func (s *Scanner) quoted(c *carrier) {
	size, v := c.stringEnd(0)
	if v == whole && strings.Contains(c.text[:size], `\"`) && mayHoldEntry(c.text[:size]) {
		s.nested(gjson.Parse(c.text[:size]).Str, s.inside(c))
		c.drop(size)
		return
	}
	s.noteFragment(c)
	c.drop(1)
}

// singleQuoted scans an object in a string as JavaScript and Python print one.
func (s *Scanner) singleQuoted(c *carrier) {
	if c.has(1) && c.text[1] == '{' {
		if size, v := c.stringEnd(0); v == whole {
			text := unescape(c.text[1:size-1], c.text[0])
			if _, v := judge(text); v == whole {
				s.nested(text, s.inside(c))
				c.drop(size)
				return
			}
		}
	}
	c.drop(1)
}

// inside is the place of the string with which a carrier begins. The key that it is the value of says nothing of its server.
func (s *Scanner) inside(c *carrier) place {
	prefix := strings.TrimSpace(c.prefixHere())
	if strings.HasSuffix(prefix, "=") || strings.HasSuffix(prefix, ":") && !strings.HasSuffix(prefix, "]:") {
		prefix = prefix[:strings.LastIndexAny(prefix, " \t")+1]
	}
	at := c.place
	at.labels = s.withPrefix(slices.Concat(at.labels, c.enclosing), prefix)
	return at
}

// unescape returns "" for a string with an escape that those languages do not write, which is then no such string.
func unescape(text string, quote byte) string {
	var plain strings.Builder
	for plain.Grow(len(text)); text != ""; {
		char, _, rest, err := strconv.UnquoteChar(text, quote)
		if err != nil {
			return ""
		}
		plain.WriteRune(char)
		text = rest
	}
	return plain.String()
}

// nested scans a string as a text of its own.
func (s *Scanner) nested(text string, at place) {
	if at.depth++; at.depth <= maxDepth {
		c := &carrier{window: window{text: text}, place: at}
		for more := true; more; {
			more = s.step(c)
		}
	}
}
