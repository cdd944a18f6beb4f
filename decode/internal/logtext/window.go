package logtext

import (
	"io"
	"strings"
)

const (
	// MaxEntry is the size past which an entry is skipped. A server cuts its entries at about 10 KiB unless told otherwise.
	MaxEntry = 1 << 20
	// maxRecord is how far ahead the end of an object, a string or a row is looked for. Escapes make an entry longer.
	maxRecord = 4 * MaxEntry
	// maxNesting is above that of a document in an entry in a wrapper.
	maxNesting = 512
	chunkSize  = 64 << 10
)

// window is the part of a text that has been read and not yet dropped. Without a source it is the whole text.
type window struct {
	text string
	// dropped counts the bytes before text.
	dropped int64
	source  io.Reader
	// err is what ended the source.
	err    error
	buffer strings.Builder
	chunk  []byte
	// failed has the objects ahead that have been seen not to end, so that none is searched twice.
	failed  map[int64]verdict
	horizon int64
}

// more lengthens the text, and reports false at the end of the source.
func (w *window) more() bool {
	if w.source == nil || w.err != nil {
		return false
	}
	if w.chunk == nil {
		w.chunk = make([]byte, chunkSize)
	}
	var n int
	n, w.err = io.ReadAtLeast(w.source, w.chunk, 1)
	if w.buffer.Len()+n > w.buffer.Cap() {
		w.buffer.Reset()
		w.buffer.Grow(2 * (len(w.text) + chunkSize))
		w.buffer.WriteString(w.text)
	}
	w.buffer.Write(w.chunk[:n])
	w.text = w.buffer.String()[w.buffer.Len()-len(w.text)-n:]
	return n > 0
}

// has reports whether the text has a byte at an offset, which is within maxRecord.
func (w *window) has(offset int) bool {
	for offset >= len(w.text) {
		if !w.more() {
			return false
		}
	}
	return offset < maxRecord
}

func (w *window) drop(n int) { w.text, w.dropped = w.text[n:], w.dropped+int64(n) }

// lineEnd returns the offset after the line that holds an offset, or after as much of it as a record may have.
func (w *window) lineEnd(from int) int {
	for ; w.has(from); from = min(len(w.text), maxRecord) {
		if i := strings.IndexByte(w.text[from:min(len(w.text), maxRecord)], '\n'); i >= 0 {
			return from + i + 1
		}
	}
	return from
}

// verdict is what became of the search for the end of something.
type verdict uint8

const (
	whole verdict = iota
	// unfinished is sound up to the end of the text.
	unfinished
	// oversized is sound up to maxRecord.
	oversized
	broken
)

func (w *window) ranOut(offset int) verdict {
	if offset >= maxRecord {
		return oversized
	}
	return unfinished
}

// stringEnd returns the offset after the quoted string that begins at an offset. It must end on its line.
func (w *window) stringEnd(start int) (int, verdict) {
	quote, i := w.text[start], start+1
	for w.has(i) {
		for text := w.text[:min(len(w.text), maxRecord)]; i < len(text); i++ {
			switch text[i] {
			case quote:
				return i + 1, whole
			case '\n':
				return i, broken
			case '\\':
				if i++; w.has(i) && w.text[i] == '\n' {
					return i, broken
				}
			}
		}
	}
	return i, w.ranOut(i)
}

// objectEnd returns the size of the JSON object with which the text begins. It checks
// the structure, which tells JSON from other output, and not the spelling of values.
func (w *window) objectEnd() (int, verdict) {
	if v, known := w.failed[w.dropped]; known {
		return 0, v
	} else if w.dropped > w.horizon {
		w.failed = nil
	}
	open := make([]int, 0, 32)
	i, v, afterValue := 0, whole, false
	for v == whole {
		if !w.has(i) {
			v = w.ranOut(i)
			break
		}
		c := w.text[i]
		switch {
		case c == ' ' || c == '\n' || c == '\r' || c == '\t':
			i++
		case (c == ':' || c == ',') && afterValue:
			i, afterValue = i+1, false
		case c == w.closer(open):
			if open = open[:len(open)-1]; len(open) == 0 {
				return i + 1, whole
			}
			i, afterValue = i+1, true
		case afterValue:
			v = broken
		case c == '"':
			i, v = w.stringEnd(i)
			afterValue = true
		case (c == '{' || c == '[') && len(open) < maxNesting:
			open, i = append(open, i), i+1
		case isLiteral(c):
			for afterValue = true; w.has(i) && isLiteral(w.text[i]); {
				i++
			}
		default:
			v = broken
		}
	}
	w.remember(open[1:], v)
	return 0, v
}

func (w *window) closer(open []int) byte {
	if len(open) == 0 {
		return 0
	}
	return w.text[open[len(open)-1]] + 2 // } and ] follow their openings by two
}

func isLiteral(c byte) bool { return isAlphanumeric(c) || c == '-' || c == '+' || c == '.' }

// remember notes that the objects at some offsets fail as the one around them did. One that began late may yet end in time.
func (w *window) remember(offsets []int, v verdict) {
	for _, offset := range offsets {
		if v == oversized && offset > maxRecord/2 {
			return
		}
		if w.failed == nil || len(w.failed) > 8*maxNesting {
			w.failed = map[int64]verdict{}
		}
		at := w.dropped + int64(offset)
		w.failed[at], w.horizon = v, max(w.horizon, at)
	}
}

// judge says how far a text is one JSON object, and gives its size if it is whole.
func judge(text string) (int, verdict) {
	if !strings.HasPrefix(text, "{") {
		return 0, broken
	}
	return (&window{text: text}).objectEnd()
}
