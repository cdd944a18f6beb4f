package replay

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// destroys reports whether a write discards documents that it does not select:
// it replaces a collection, or has the server trim one.
func destroys(r *wire.Request) bool {
	has := func(path string) bool { return bsonx.Path(r.Body, path).Type != bsonx.TypeMissing }
	switch r.Command {
	case "aggregate":
		return hasStage(r.Body, "$out")
	case "mapReduce":
		return has("out.replace") || !has("out.merge") && !has("out.reduce")
	case "collMod":
		return has("cappedSize") || has("cappedMax")
	}
	return false
}

// hasStage reports whether an aggregate has a stage of one of these names.
func hasStage(command bsonx.Doc, names ...string) bool {
	for _, stage := range bsonx.Fields(bsonx.Nested(bsonx.Get(command, "pipeline"))) {
		for name := range bsonx.Fields(bsonx.Nested(stage)) {
			if slices.Contains(names, name) {
				return true
			}
		}
	}
	return false
}
