package logtext

import (
	"bufio"
	"bytes"
)

// throughSeconds is the length of a server's own line up to the fraction of its time.
const throughSeconds = len(entryStart + `"2006-01-02T15:04:05`)

// skimmer passes a text on, without the lines that [Scanner.Skim] allows it to leave out. Those take no memory.
type skimmer struct {
	in *bufio.Reader
	// wanted is empty while nothing is left out.
	wanted []byte
	// second is the start of the server's latest line, as far as the seconds of its time.
	second [throughSeconds]byte
	// rest is what has yet to be passed on of a line, and midLine is set if more of that follows.
	rest    []byte
	midLine bool
	skipped int64
}

// Read gives at most one line while it skims, so that the skimming can end with any.
func (k *skimmer) Read(p []byte) (int, error) {
	for len(k.rest) == 0 {
		if len(k.wanted) == 0 {
			k.midLine = true // A plain read may stop anywhere.
			return k.in.Read(p)
		}
		line, err := k.in.ReadSlice('\n')
		switch {
		case len(line) == 0:
			return 0, err
		case !k.midLine && err == nil && k.skims(line):
			k.skipped += int64(len(line))
		default:
			k.rest, k.midLine = line, err != nil
		}
	}
	n := copy(p, k.rest)
	k.rest = k.rest[n:]
	return n, nil
}

func (k *skimmer) skims(line []byte) bool {
	if len(line) < throughSeconds || !bytes.HasPrefix(line, []byte(entryStart)) {
		return false
	}
	before := k.second
	k.second = [throughSeconds]byte(line)
	return k.second == before && !bytes.Contains(line, k.wanted)
}
