package redact

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// A pipeline or a projection can put an application's data under the name of one of MongoDB's fields, such as txnNumber
// or ns. Change events and oplog entries then have these places, in which no value passes for protocol.
var (
	remadeEvent = object().with(operationType, `operationType`).with(stored, `_id fullDocument fullDocumentBeforeChange documentKey`)
	remadeEntry = object()
)

// selectingStages pass documents on as they are, or with fewer fields.
var selectingStages = setOf(`$changeStream $changeStreamSplitLargeEvent $match $unset $redact $sort $limit $skip $sample`)

// asReturned is the place of the documents that a command returns: made, or remade if it may overwrite a field that only made has.
func asReturned(body bsonx.Doc, made, remade *place) *place {
	overwrites := func(fields bsonx.Value, projects bool) bool {
		for path, v := range bsonx.Fields(bsonx.Nested(fields)) {
			name, _, _ := strings.Cut(path, ".")
			if picks := projects && (isFlag(v) || v.Type == bsonx.TypeBool); !picks && made.fields[name] != remade.fields[name] {
				return true
			}
		}
		return false
	}
	if overwrites(bsonx.Get(body, "projection"), true) {
		return remade
	}
	for _, stage := range bsonx.Fields(bsonx.Nested(bsonx.Get(body, "pipeline"))) {
		name, operand := bsonx.First(bsonx.Nested(stage))
		assigns := name == "$project" || name == "$addFields" || name == "$set"
		if assigns && overwrites(operand, name == "$project") || !assigns && !selectingStages[name] {
			return remade
		}
	}
	return made
}
