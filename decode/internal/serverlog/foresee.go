package serverlog

import (
	"bytes"
	"io"

	"github.com/tidwall/gjson"

	"github.com/mongosleuth/mongosleuth/internal/bounded"
)

// maxForesight bounds how much of a log is read ahead.
const maxForesight = 32 << 20

// place is a server's lines in one file.
type place struct{ file, origin string }

// membership is what a member says of its place in its set.
type membership struct {
	self, set string
	hosts     []string
}

// Foresee reads ahead in a log for the names of its servers in their replica sets. A member
// logs its name only at a start or an election, by when its earlier lines have needed one.
func (l *Logs) Foresee(in io.Reader, name string) {
	found := map[string]*membership{}
	lines := newLineReader(io.LimitReader(asUTF8(in), maxForesight))
	for len(l.foreseen) < maxMembers && len(found) < maxMembers {
		line, err := lines.next()
		if err != nil {
			return // Damage is reported when the log is read in its turn.
		}
		var e entry
		if len(line) > MaxLine || !bytes.Contains(line, []byte("2139")) || !e.parse(string(line)) || e.id != 21392 && e.id != 21393 {
			continue
		}
		origin, attr := e.origin(), gjson.Parse(e.attr)
		switch known := found[origin]; {
		case e.id == 21392 && (known == nil || known.self == ""):
			found[origin] = new(membership)
			found[origin].set, found[origin].hosts = readConfig(attr)
		case e.id == 21393 && known != nil && known.self == "":
			known.self = bounded.Clip(attr.Get("hostAndPort").Str)
			if l.foreseen[place{name, origin}] = known; origin == "" {
				return
			}
		}
	}
}
