package mongo

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Search is the part of a command that decides how a server finds its documents. It shares the command's memory.
type Search struct {
	Filter, Sort bsonx.Doc
	Skip, Limit  int64
	// Hinted is set if the client chose the plan, and Refiltered if a pipeline has a second $match that may join the first.
	Hinted, Refiltered bool
	// Listed is set if each match is returned or written, rather than counted, grouped or joined.
	Listed bool
}

// ReadSearch reads a findAndModify, or a command that [Queries].
func ReadSearch(command string, body bsonx.Doc) Search {
	s := Search{Listed: command != "count" && command != "distinct"}
	for name, value := range bsonx.Fields(body) {
		switch name {
		case "filter", "query":
			s.Filter = bsonx.Nested(value)
		case "pipeline":
			s.readPipeline(bsonx.Nested(value))
		default:
			s.take(name, value)
		}
	}
	return s
}

func (s *Search) take(option string, value bsonx.Value) {
	switch option {
	case "sort":
		s.Sort = bsonx.Nested(value)
	case "skip":
		s.Skip, _ = bsonx.Int(value)
	case "limit":
		s.Limit, _ = bsonx.Int(value)
	case "hint":
		s.Hinted = true
	}
}

func (s *Search) readPipeline(pipeline bsonx.Doc) {
	// leading is set while an index can still serve the stages.
	leading := true
	for position, stage := range bsonx.Fields(pipeline) {
		switch name, argument := bsonx.First(bsonx.Nested(stage)); {
		case name == "$match" && position == "0":
			s.Filter = bsonx.Nested(argument)
		case leading && (name == "$sort" || name == "$skip" || name == "$limit"):
			s.take(strings.TrimPrefix(name, "$"), argument)
		case name == "$project" || name == "$addFields" || name == "$set" || name == "$unset" || name == "$limit":
			leading = false
		default:
			s.Refiltered = s.Refiltered || leading && name == "$match"
			s.Listed = false
			return
		}
	}
}
