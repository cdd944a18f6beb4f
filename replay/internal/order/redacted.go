package order

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/equality"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// NeedsRealValues reports whether the step is from a redacted capture, and may give another result on its pseudonyms than on the originals.
func (s *Step) NeedsRealValues() bool { return s.Doubt == outcome.Pseudonyms }

// weighPseudonyms doubts a step of a redacted capture unless equality decides its result. So it does
// any read of a view, which shows pseudonyms even for the dates that its collection keeps.
func (s *Sequencer) weighPseudonyms(d *draft) {
	if d.Conn.Wire().Redacted == wire.NotRedacted {
		return
	}
	listing := d.Command == "listIndexes" || d.Command == "listCollections"
	if listing {
		s.learnComparing(d)
	}
	compares := !listing && slices.ContainsFunc(d.Touched, func(c *Collection) bool { return c.compares })
	decided := equality.DecidesCommand(d.Body)
	if compares || !decided || len(d.Views) > 0 {
		d.suspect(outcome.Pseudonyms)
	}
	for _, c := range d.Written {
		switch {
		case d.Command == "drop" && d.Sent():
			c.compares = false
		case d.Class == mongo.ClassDefine && !decided, d.Command == "renameCollection" && compares:
			c.compares = true
		}
	}
}

// learnComparing reads the definitions that a recorded reply lists.
func (s *Sequencer) learnComparing(d *draft) {
	for _, listed := range bsonx.Fields(mongo.BatchOf(d.Recorded).Documents) {
		name, definition, decides := d.call.Namespace(), bsonx.Nested(listed), equality.DecidesIndex
		if d.Command == "listCollections" {
			name.Collection = bsonx.Text(bsonx.Get(definition, "name"))
			definition, decides = bsonx.Nested(bsonx.Get(definition, "options")), equality.DecidesCollection
		}
		if !decides(definition) {
			s.collection(d.deployment, name).compares = true
		}
	}
}
