package judge

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// hit says how sure it is that the recorded write reached a traced document, as the replayed one did.
func (p *played) hit(out *outcome.Outcome) outcome.Hit {
	if p.result.Hit == nil {
		return outcome.NoHit
	}
	if matched := bsonx.Get(p.Recorded, "n"); matched.Type != bsonx.TypeMissing && !bsonx.Truthy(matched) {
		return outcome.NoHit
	}
	// Documents that replay never saw cannot keep a write to many from this one, but a write to one may have taken them instead.
	chooses := false
	for _, statement := range p.Statements() {
		chooses = chooses || statement.Filter != nil && !statement.Multi
	}
	agrees := out.Verdict == outcome.Matched || out.Reason.LacksData() && p.RecordedOK && p.Code == 0
	// A stand-in has only some of the fields that a filter may ask for.
	for _, c := range p.written {
		agrees = agrees && !c.documents.byID(p.result.Hit).LacksData()
	}
	if !agrees || p.OrderMatters || chooses && (!out.Complete || p.result.Arbitrary || len(p.result.Choices) > 0) {
		return outcome.PossibleHit
	}
	return outcome.CertainHit
}
