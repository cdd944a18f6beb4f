package serverlog

import (
	"cmp"
	"io"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/mongosleuth/mongosleuth/decode/internal/logtext"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
)

// maxForesight bounds how far a log that is in order is read ahead.
const maxForesight = 32 << 20

// These are the ids of the entries with a set's configuration, and with the member's own name in it.
const idConfig, idSelf = 21392, 21393

// Outline is what a first reading of a log has shown.
type Outline struct {
	logtext.Order
	// whole is set if the reading came to the end.
	whole bool
	// members has what each origin first says of its place in its set. A member logs its
	// name only at a start or an election, by when its earlier lines have needed one.
	members map[string]*membership
}

type membership struct {
	self, set string
	hosts     []string
}

// Survey reads as much of a log as its outline takes. It fails only if there is no entry:
// damage is reported when the log is read in its turn.
func Survey(in io.Reader) (*Outline, error) {
	o, scanner := &Outline{members: map[string]*membership{}}, logtext.NewScanner(in)
	var naming []logtext.Entry
	for !o.Settled() || scanner.Offset() < maxForesight {
		var e logtext.Entry
		if err := scanner.Next(&e); err != nil && o.Earliest.IsZero() {
			return nil, err
		} else if o.whole = err != nil; o.whole {
			break
		}
		if o.Add(&e); (e.ID == idConfig || e.ID == idSelf) && len(naming) < maxMembers {
			e.Detach()
			naming = append(naming, e)
		}
		if scanner.Skim(""); o.Settled() {
			scanner.Skim("2139") // which both ids begin with
		}
	}
	if o.Joined() { // Its parts may be different servers, which name themselves as they go.
		return o, nil
	}
	if o.Rearranged() {
		slices.SortStableFunc(naming, func(a, b logtext.Entry) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.ID, b.ID)) })
	}
	for _, e := range naming {
		switch known, attr := o.members[e.Origin], gjson.Parse(e.Attr); {
		case known != nil && known.self != "":
		case e.ID == idConfig:
			o.members[e.Origin] = new(membership)
			o.members[e.Origin].set, o.members[e.Origin].hosts = readConfig(attr)
		case known != nil:
			known.self = bounded.Clip(attr.Get("hostAndPort").Str)
		}
	}
	return o, nil
}

// member returns nil unless the log has an outline in which the origin names itself.
func (o *Outline) member(origin string) *membership {
	if o == nil || o.members[origin] == nil || o.members[origin].self == "" {
		return nil
	}
	return o.members[origin]
}
