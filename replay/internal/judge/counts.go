package judge

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// counts returns how many documents each reply says that the request came upon, if that is all that it says.
// More documents in the collection can only raise that number.
func (p *played) counts() (recorded, replayed int64, ok bool) {
	if p.result.Difference.Kind == match.Failure || len(p.touched) != 1 || p.Views != nil {
		return 0, 0, false
	}
	var count func(reply bsonx.Doc) int64
	switch field := countField(p.Body); {
	case p.Command == "count":
		count = func(reply bsonx.Doc) int64 { return bsonx.Clamp(bsonx.Get(reply, "n")) }
	case p.Command == "aggregate" && field != "":
		count = func(reply bsonx.Doc) int64 {
			return bsonx.Clamp(bsonx.Path(mongo.BatchOf(reply).Documents, "0."+field))
		}
	case (p.Command == "update" || p.Command == "delete") && p.Op.NumStatements() == 1:
		count = func(reply bsonx.Doc) int64 { return found(p, reply) }
	default:
		return 0, 0, false
	}
	return count(p.Recorded), count(p.result.Reply), true
}

// found counts the stored documents that a write came upon.
func found(p *played, reply bsonx.Doc) int64 { return mongo.CountsOf(p.Command, p.Body, reply).Found() }

// countField returns the field in which a pipeline gives the number of documents that it selects, or "" if it does more than count.
func countField(body bsonx.Doc) (field string) {
	for _, stage := range bsonx.Fields(bsonx.Nested(bsonx.Get(body, "pipeline"))) {
		name, argument := bsonx.First(bsonx.Nested(stage))
		spec := bsonx.Nested(argument)
		switch id := bsonx.Get(spec, "_id"); {
		case field != "":
			return ""
		case name == "$match" || name == "$skip" || name == "$limit":
		case name == "$count":
			field = bsonx.Text(argument)
		case name == "$group" && bsonx.Len(spec) == 2 && (bsonx.IsNumber(id) || bsonx.IsNullish(id)):
			var sum bsonx.Value
			field, sum = bsonx.First(bsonx.Without(spec, "_id"))
			if n, _ := bsonx.ExactInt(bsonx.Get(bsonx.Nested(sum), "$sum")); n != 1 {
				return ""
			}
		default:
			return ""
		}
	}
	return field
}

// explainCount is for a collection that may lack documents. It reports false unless the target found more than the recorded server, which no lack explains.
func (j *Judge) explainCount(c *collection, p *played) (_ outcome.Reason, excess bool) {
	if recorded, replayed, ok := p.counts(); !ok || replayed <= recorded {
		return outcome.None, false
	}
	known, filter := j.documents(p.Step, c), p.Filter()
	switch reason := outcome.First(c.ifPartial.in(p.Footprint()), j.start.earlier.after(c.shown)); {
	case reason != outcome.None:
		return reason, true
	case c.unkeyed || known.unlisted() && (c.view || c.twinned) || c.collated:
		return j.lack(c), true
	case !known.OptionsKnown() && has(filter, bsonx.TypeString) && bsonx.HasAnywhere(filter, "$ne", "$nin", "$not", "$nor", "$lt", "$lte", "$gt", "$gte"):
		return j.lack(c), true // Under a default collation, these select fewer documents.
	case j.mayExpireUnseen(c):
		return outcome.Expiry, true
	}
	return outcome.None, true
}
