// Package aggregate compiles and runs aggregation pipelines.
//
// Stages are chained as streams that pull documents from one another. What a
// collection can answer with its indexes is handed to the [Catalog]. The table
// in stages.go lists every stage.
package aggregate

import (
	"cmp"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
)

// These limits are MongoDB's.
const (
	maxStages = 1000
	// maxNesting limits pipelines inside pipelines, and views on views.
	maxNesting = 20
)

// depthCheckStride is how many stages may deepen a document before its depth is checked.
const depthCheckStride = 16

// Pipeline is a compiled pipeline. It serves one command, on one goroutine at a time.
type Pipeline struct {
	compiler
	// stages start with those of the views that were resolved.
	stages []stage
	// recoded is what [withEngineCodes] has made of those after the query, if it was asked.
	recoded []stage
	// cached is nil unless it may go back to a [Cache].
	cached *cached
}

// compiler holds what a pipeline's stages are compiled with. It keeps its first
// error and carries on with placeholders, so that stages need not check after every step.
type compiler struct {
	*shared
	env *expr.Env
	ns  mongo.Namespace
	// depth counts the pipelines around this one.
	depth int
}

// shared is what a pipeline has in common with the pipelines inside it.
type shared struct {
	catalog Catalog
	memory  budget
	err     error
}

func (c compiler) check(err error) {
	if c.err == nil {
		c.err = err
	}
}

// fail records an error, if it is the first, and returns a placeholder.
func (c compiler) fail(code mongo.Code, format string, args ...any) stage {
	c.check(errs.New(code, format, args...))
	return stage{}
}

// compile gives nil for an expression that is not valid, and for any after the first error.
func (c compiler) compile(spec bsonx.Value) *expr.Expr {
	if c.err != nil {
		return nil
	}
	compiled, err := expr.Compile(spec, c.env)
	c.check(err)
	return compiled
}

// Compile checks a pipeline, given as an array of stages, and resolves the views it reads.
func Compile(pipeline bsonx.Doc, ns mongo.Namespace, env *expr.Env, catalog Catalog) (p *Pipeline, err error) {
	if env.Meta == nil {
		env = env.WithMeta(new(expr.Meta))
	}
	err = env.ParseFirst(func(env *expr.Env) error {
		c := compiler{shared: &shared{catalog: catalog, memory: budget{limit: env.Limit}}, env: env, ns: ns}
		p = c.reading(c.stages(pipeline))
		return c.err
	})
	return p, err
}

// reading puts the stages of any views between c.ns and these stages.
func (c compiler) reading(stages []stage) *Pipeline {
	collectionless := len(stages) > 0 && stages[0].traits&noCollection != 0
	switch {
	case c.ns.Collection == "" && !collectionless:
		c.fail(mongo.InvalidNamespace, "{aggregate: 1} is not valid for this pipeline; a collection is required.")
	case c.ns.Collection != "" && collectionless:
		c.fail(mongo.InvalidNamespace, "%s can only be run with {aggregate: 1}", stages[0].name)
	}
	for views := 0; len(stages) == 0 || stages[0].source == nil; views++ {
		on, definition, isView := c.catalog.View(c.ns)
		if !isView {
			break
		}
		if views == maxNesting {
			c.fail(mongo.ViewDepthLimitExceeded, "View depth too deep or view cycle detected; maximum depth is %d", maxNesting)
			break
		}
		c.ns.Collection = on
		stages = slices.Concat(c.stages(definition), stages)
	}
	return c.arrange(stages)
}

// Open starts the pipeline. One that writes does so in the first call of Next.
func (p *Pipeline) Open() (Stream, error) {
	out, err := p.open()
	if err != nil {
		return nil, err
	}
	return p.mapped(out, checkResult), nil
}

func (p *Pipeline) open() (Stream, error) {
	if len(p.stages) > 0 && p.stages[0].source != nil {
		p.env.Meta.Reset(nil)
		in, err := p.stages[0].source()
		return p.chain(in, p.stages[1:]), err
	}
	q, rest := pushDown(p.stages)
	q.Env, q.Main, q.Reader = p.env, p.depth == 0, p
	in, err := p.catalog.Find(p.ns, q)
	if err == nil {
		err = cmp.Or(p.env.Meta.Check(), checkScoreSort(q, rest))
	}
	if _, byID := query.IDEquality(q.Filter); !byID {
		if p.recoded == nil {
			p.recoded = withEngineCodes(rest)
		}
		rest = p.recoded
	}
	return p.chain(in, rest), err
}

// chain feeds a stream through stages.
func (c compiler) chain(in Stream, stages []stage) Stream {
	for i, s := range stages {
		if in = interruptible(in, c.env); (i+1)%depthCheckStride == 0 {
			in = c.mapped(in, checkDepth)
		}
		if s.each != nil {
			in = c.mapped(in, s.each)
		} else {
			in = s.pipe(in)
		}
	}
	return in
}

// checkResult refuses a document that could not be sent or stored.
func checkResult(doc bsonx.Doc) (bsonx.Doc, error) {
	const slack = 16 << 10
	if len(doc) > bsonx.MaxSize+slack {
		return nil, errs.New(mongo.BSONObjectTooLarge, "a result of %d bytes is larger than the largest document, %d", len(doc), bsonx.MaxSize)
	}
	return checkDepth(doc)
}

func checkDepth(doc bsonx.Doc) (bsonx.Doc, error) { return doc, expr.CheckDepth(doc) }

// Kept is the bytes that the stages keep between calls of Next. A nil Pipeline keeps none.
func (p *Pipeline) Kept() int {
	if p == nil {
		return 0
	}
	return p.memory.used
}

// Writes reports whether the pipeline ends in $out or $merge.
func (p *Pipeline) Writes() bool {
	return len(p.stages) > 0 && p.stages[len(p.stages)-1].traits&writes != 0
}

// Transform is a pipeline that turns one document into at most one.
type Transform struct {
	shared
	stages []stage
}

// CompileUpdate compiles the pipeline of an update.
func CompileUpdate(pipeline bsonx.Doc, env *expr.Env) (*Transform, error) {
	return compileTransform(pipeline, env.WithoutFolding(), inUpdates, mongo.InvalidOptions, "an update")
}

// CompileEvents compiles the stages that follow $changeStream.
func CompileEvents(pipeline bsonx.Doc, env *expr.Env) (*Transform, error) {
	env = env.WithMeta(new(expr.Meta))
	t, err := compileTransform(pipeline, env, inChangeStreams, mongo.IllegalOperation, "a $changeStream pipeline")
	return t, cmp.Or(err, env.Meta.Check())
}

func compileTransform(pipeline bsonx.Doc, env *expr.Env, needed trait, refusal mongo.Code, place string) (*Transform, error) {
	if name := findStage(pipeline, func(t trait) bool { return t&needed == 0 }); name != "" {
		return nil, errs.New(refusal, "%s is not allowed to be used within %s", name, place)
	}
	t := &Transform{}
	return t, env.ParseFirst(func(env *expr.Env) error {
		c := compiler{shared: &t.shared, env: env}
		if t.stages = keepPlaces(c.stages(pipeline)); hasText(t.stages) {
			c.misplacedText()
		}
		return t.err
	})
}

// Apply returns what the pipeline makes of doc, or nil if it drops it.
func (t *Transform) Apply(doc bsonx.Doc) (bsonx.Doc, error) {
	for i, s := range t.stages {
		var err error
		if doc, err = s.each(doc); err == nil && (i+1)%depthCheckStride == 0 {
			err = expr.CheckDepth(doc)
		}
		if doc == nil || err != nil {
			return nil, err
		}
	}
	return doc, nil
}
