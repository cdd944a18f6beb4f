package aggregate

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// MongoDB runs the groups at the start of a pipeline on a second engine, which
// has a code of its own for a value that no bucket, and no branch of a $switch, takes.
const (
	noBranch             mongo.Code = 40066
	noBranchSecondEngine mongo.Code = 7158303
)

// withEngineCodes returns the stages that follow a query other than one by _id, with the second engine's code in those that it would run.
func withEngineCodes(stages []stage) []stage {
	stages = slices.Clone(stages)
	grouped, projected := false, false
	for i, s := range stages {
		switch s.name {
		case "$group", "$bucket", "$sortByCount":
			stages[i].pipe = func(in Stream) Stream { return recoded(s.pipe(in)) }
			if grouped = true; s.name != "$group" {
				return stages
			}
		case "$lookup":
			grouped = true
		case "$skip", "$limit", "$project":
			if grouped || projected || s.name == "$project" && onlyExcludes(s.spec.Data) {
				return stages
			}
			projected = s.name == "$project"
		default:
			if s.name != "$match" || !grouped {
				return stages
			}
		}
	}
	return stages
}

func recoded(in Stream) Stream {
	return streamFunc(func() (bsonx.Doc, error) {
		doc, err := in.Next()
		if errs.CodeOf(err) == noBranch {
			err = errs.New(noBranchSecondEngine, "%v", err)
		}
		return doc, err
	})
}
