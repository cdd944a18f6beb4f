package judge

import (
	"bytes"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// confineChance takes an update that stores the time or a random value, and opens only the fields that
// get those. It reports false if two servers' data may have parted in more than such fields.
func (j *Judge) confineChance(p *played) bool {
	d, footprint := p.result.Difference, p.Footprint()
	sameDocuments := d == nil || d.Kind == match.Content || p.Command == "update" && d.Path == "nModified"
	doubted := func(c *collection) bool {
		return c.documents.in(footprint) != outcome.None || len(c.expiries) > 0 && d != nil
	}
	if !sameDocuments || p.Command != "update" && p.Command != "findAndModify" || p.SelectsAtRandom() ||
		outcome.First(p.Doubt, p.result.Doubt) != outcome.None || slices.ContainsFunc(p.written, doubted) {
		return false
	}
	for _, c := range p.written {
		c.choose().candidates.add(footprint, j.now(outcome.Random), &j.doubtSize)
		for _, statement := range p.Statements() {
			c.choices.openToChance(&statement)
		}
	}
	return true
}

// besideChance reports whether a difference lies in a field of a findAndModify's document that its use of the time or of chance cannot reach.
func (p *played) besideChance(d *match.Difference) bool {
	computesFields := bytes.ContainsRune(bsonx.Get(p.Body, "fields").Data, '$')
	if p.Command != "findAndModify" || d.Kind != match.Content || p.SelectsAtRandom() || computesFields {
		return false
	}
	var set choices
	for _, statement := range p.Statements() {
		set.openToChance(&statement)
	}
	return !set.names(strings.TrimPrefix(d.Path, "value."))
}

// openToChance opens the fields of a $currentDate, or all that a pipeline sets.
func (c *choices) openToChance(statement *mongo.Statement) {
	for name, value := range bsonx.Fields(statement.Document) {
		fields := value
		if !strings.HasPrefix(name, "$") {
			name, fields = bsonx.First(bsonx.Nested(value))
			c.anyField = c.anyField || name != "$set" && name != "$addFields" && name != "$unset"
		} else if name != "$currentDate" {
			continue
		}
		for path := range bsonx.Fields(bsonx.Nested(fields)) {
			field, _, _ := strings.Cut(path, ".")
			c.openField(field)
		}
	}
}
