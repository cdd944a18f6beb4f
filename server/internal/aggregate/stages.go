package aggregate

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

// stage is a compiled stage. It can be run any number of times.
type stage struct {
	name   string
	spec   bsonx.Value
	traits trait

	// One of these three does the work. each gives nil to drop a document.
	each   func(bsonx.Doc) (bsonx.Doc, error)
	pipe   func(in Stream) Stream
	source func() (Stream, error)

	// keeps, if set, reports whether a filter on a path may run before the stage instead of after it.
	keeps func(path string) bool
	// sets and removes are the paths that a stage gives a value, and those that it may take away first.
	sets, removes []string
	// sorts says that the stage begins by sorting its input.
	sorts bool
	// count is the number of a $skip or a $limit.
	count int64
	// text is set for a $match with a $text, and readsScore for a stage with a $meta of its score.
	text, readsScore bool
	// near is set for a $geoNear, which has its collection search for it and then adds the distance.
	near *Near
	// joins is the metadata of the documents that a $unionWith adds.
	joins *expr.Meta
}

// trait is a property of a kind of stage.
type trait uint8

const (
	inUpdates trait = 1 << iota
	inChangeStreams
	// oneToOne stages give one document for each that they take.
	oneToOne
	// inPlace stages hold no document back, and leave fields where they are.
	inPlace
	first
	noCollection
	writes
	notInFacets

	reshapes = inUpdates | inChangeStreams | oneToOne
	reports  = first | notInFacets
)

type stageKind struct {
	compile func(c compiler, spec bsonx.Value) stage
	traits  trait
}

// stageKinds holds every stage of MongoDB 8.0. It is filled in init because some stages hold pipelines.
var stageKinds map[string]stageKind

func init() {
	stageKinds = map[string]stageKind{
		"$match":  {compiler.match, inChangeStreams | inPlace},
		"$redact": {compiler.redact, inChangeStreams},

		"$project":     {compiler.project, reshapes},
		"$addFields":   {compiler.addFields, reshapes | inPlace},
		"$set":         {compiler.addFields, reshapes | inPlace},
		"$unset":       {compiler.unset, reshapes | inPlace},
		"$replaceRoot": {compiler.replaceRoot, reshapes},
		"$replaceWith": {compiler.replaceWith, reshapes},
		"$unwind":      {compiler.unwind, inPlace},

		"$geoNear": {compiler.geoNear, notInFacets},
		"$sort":    {compiler.sort, 0},
		"$skip":    {compiler.skip, inPlace},
		"$limit":   {compiler.limit, inPlace},
		"$sample":  {compiler.sample, 0},

		"$group":           {compiler.group, 0},
		"$count":           {compiler.count, 0},
		"$sortByCount":     {compiler.sortByCount, 0},
		"$bucket":          {compiler.bucket, 0},
		"$bucketAuto":      {compiler.bucketAuto, 0},
		"$setWindowFields": {compiler.setWindowFields, 0},
		"$fill":            {compiler.fill, 0},
		"$densify":         {compiler.densify, 0},

		"$lookup":      {compiler.lookup, oneToOne | inPlace},
		"$graphLookup": {compiler.graphLookup, inPlace},
		"$unionWith":   {compiler.unionWith, 0},
		"$facet":       {compiler.facet, notInFacets},

		"$out":   {compiler.out, writes | notInFacets},
		"$merge": {compiler.merge, writes | notInFacets},

		"$documents":         {compiler.documents, reports | noCollection},
		"$changeStream":      report("$changeStream", 0),
		"$collStats":         report("$collStats", 0),
		"$indexStats":        report("$indexStats", 0),
		"$planCacheStats":    report("$planCacheStats", 0),
		"$listSessions":      report("$listSessions", 0),
		"$currentOp":         report("$currentOp", noCollection),
		"$listLocalSessions": report("$listLocalSessions", noCollection),
	}
	for _, name := range []string{
		"$search", "$searchMeta", "$vectorSearch", "$rankFusion", "$listSearchIndexes",
		"$listCatalog", "$listClusterCatalog", "$listSampledQueries", "$operationMetrics", "$querySettings", "$queryStats",
		"$shardedDataDistribution", "$changeStreamSplitLargeEvent", "$_internalInhibitOptimization",
	} {
		stageKinds[name] = stageKind{traits: inChangeStreams, compile: func(c compiler, _ bsonx.Value) stage {
			c.check(errs.Unsupported(name))
			return stage{}
		}}
	}
}

// report is a first stage that the catalog runs.
func report(name string, traits trait) stageKind {
	return stageKind{traits: reports | traits, compile: func(c compiler, spec bsonx.Value) stage {
		return stage{source: func() (Stream, error) { return c.catalog.Source(c.ns, name, spec) }}
	}}
}

// CheckNames checks that each element of a pipeline names one known stage.
// MongoDB does so before it looks into any stage.
func CheckNames(pipeline bsonx.Doc) error {
	for _, v := range bsonx.Fields(pipeline) {
		name, _ := bsonx.First(bsonx.Nested(v))
		switch _, known := stageKinds[name]; {
		case v.Type != bsonx.TypeDocument:
			return errs.New(mongo.TypeMismatch, "Each element of the 'pipeline' array must be an object")
		case bsonx.Len(v.Data) != 1:
			return errs.New(40323, "A pipeline stage specification object must contain exactly one field.")
		case !known:
			return errs.New(40324, "Unrecognized pipeline stage name: '%s'", name)
		}
	}
	return nil
}

// stages compiles an array of stages. It stops at the first error.
func (c compiler) stages(pipeline bsonx.Doc) (stages []stage) {
	c.check(CheckNames(pipeline))
	stages = make([]stage, 0, min(bsonx.Len(pipeline), maxStages))
	for _, v := range bsonx.Fields(pipeline) {
		if len(stages) == maxStages {
			c.fail(7749501, "Pipeline length must be no longer than %d stages.", maxStages)
		}
		if c.err != nil {
			return nil
		}
		stages = append(stages, c.stage(bsonx.First(v.Data)))
	}
	for i, s := range stages {
		switch {
		case s.traits&first != 0 && i > 0:
			c.fail(40602, "%s is only valid as the first stage in a pipeline", s.name)
		case s.traits&writes != 0 && i < len(stages)-1:
			c.fail(40601, "%s can only be the final stage in the pipeline", s.name)
		}
	}
	return stages
}

// stage compiles a stage whose name is known.
func (c compiler) stage(name string, spec bsonx.Value) stage {
	kind := stageKinds[name]
	before := len(c.env.Meta.Reads())
	s := kind.compile(c, spec)
	s.readsScore = slices.Contains(c.env.Meta.Reads()[before:], expr.TextScore)
	s.name, s.spec, s.traits = name, spec, kind.traits
	return s
}

// shorthand compiles a stage that stands for a sequence of others.
func (c compiler) shorthand(specs ...bsonx.Value) stage {
	stages := c.stages(bsonx.Array(specs...).Data)
	return stage{pipe: func(in Stream) Stream { return c.chain(in, stages) }, sorts: len(stages) > 0 && stages[0].sorts}
}

// findStage returns the name of the first known stage whose traits pass a test, or "".
func findStage(pipeline bsonx.Doc, test func(trait) bool) string {
	for _, v := range bsonx.Fields(pipeline) {
		name, _ := bsonx.First(bsonx.Nested(v))
		if kind, known := stageKinds[name]; known && test(kind.traits) {
			return name
		}
	}
	return ""
}
