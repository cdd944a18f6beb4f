package expr

import (
	"cmp"
	"math/rand/v2"
	"time"
	"unicode/utf8"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// Env is what one command gives to everything compiled for it. Its zero value
// is ready for use.
type Env struct {
	// Collator orders strings. Nil orders them by their bytes.
	Collator bsonx.Collator
	// Now is $$NOW.
	Now time.Time
	// ClusterTime is $$CLUSTER_TIME, and missing on a standalone server.
	ClusterTime bsonx.Value
	// Interrupt, if set, is called now and then during long work, which ends with its error.
	Interrupt func() error
	// Random, if set, gives $rand and $sample their numbers in [0, 1).
	Random func() float64
	Limit  Limit
	// Constants, if set, has the bytes added to it of the values that compiling computes and keeps.
	Constants *int
	// Meta, if set, is what $meta reads.
	Meta *Meta

	variables *Variable
	unfolded  bool
	parsing   *parsing
}

// parsing is the state of a [Env.ParseFirst].
type parsing struct {
	// failure is the first error of constant folding.
	failure error
	folded  folding
	// over is set for what is compiled later with the same Env.
	over bool
}

func (p *parsing) active() bool { return p != nil && !p.over }

// Variable is a variable that is bound outside the expressions that read it.
type Variable struct {
	name  string
	outer *Variable
	value bsonx.Value
	bound bool
	uses  int
}

// Set gives the variable a value. Expressions compiled from now on treat it as a constant.
func (v *Variable) Set(value bsonx.Value) { v.value, v.bound = value, true }

// Value returns the value that was last set.
func (v *Variable) Value() bsonx.Value { return v.value }

// Uses counts the references that were compiled before the variable had a value.
func (v *Variable) Uses() int { return v.uses }

// Declare returns a copy of e with one more variable, which has no value yet.
func (e *Env) Declare(name string) (*Env, *Variable) {
	inner := *e
	inner.variables = &Variable{name: name, outer: e.variables}
	return &inner, inner.variables
}

// Bind returns a copy of e with one more variable, which is a constant.
func (e *Env) Bind(name string, value bsonx.Value) *Env {
	inner, variable := e.Declare(name)
	variable.Set(value)
	return inner
}

// WithoutFolding returns a copy of e for the places where MongoDB folds no
// constants, so that a bad one is an error only once a document meets it.
func (e *Env) WithoutFolding() *Env {
	inner := *e
	inner.unfolded = true
	return &inner
}

// Let returns a copy of e with the variables of a command's let option.
func (e *Env) Let(let bsonx.Doc) (*Env, error) {
	size := 0
	for name, spec := range bsonx.Fields(let) {
		if err := CheckVariableName(name); err != nil {
			return nil, err
		}
		compiled, err := Compile(spec, e)
		if err != nil {
			return nil, err
		}
		if compiled.readsRoot {
			return nil, errs.New(4890500, "the let variable %q reads a field, but it is evaluated before there is a document", name)
		}
		value, err := compiled.Eval(bsonx.Empty)
		size += len(value.Data)
		if err := cmp.Or(err, e.Limit.checkHeld(size)); err != nil {
			return nil, err
		}
		e = e.Bind(name, value)
	}
	e.keep(size)
	return e, nil
}

// ParseFirst runs compile, holding back errors of constant folding until it
// has succeeded. MongoDB parses a whole command before it folds anything, so a
// syntax error anywhere comes first.
func (e *Env) ParseFirst(compile func(*Env) error) error {
	if e.parsing.active() {
		return compile(e)
	}
	inner := *e
	inner.parsing = &parsing{folded: folding{limit: e.Limit}}
	err := compile(&inner)
	inner.parsing.over = true
	return cmp.Or(err, inner.parsing.failure)
}

// foldingFailed returns err, which may be nil, unless ParseFirst is to return it later.
func (e *Env) foldingFailed(err error) error {
	if !e.parsing.active() {
		return err
	}
	e.parsing.failure = cmp.Or(e.parsing.failure, err)
	return nil
}

// folding returns the count that the expressions of one ParseFirst share.
func (e *Env) folding() *folding {
	if e.parsing.active() {
		return &e.parsing.folded
	}
	return &folding{limit: e.Limit}
}

func (e *Env) keep(bytes int) {
	if e.Constants != nil {
		*e.Constants += bytes
	}
}

// Check returns the error that should end the work, if there is one.
func (e *Env) Check() error {
	if e.Interrupt == nil {
		return nil
	}
	return e.Interrupt()
}

// Tick is [Env.Check] for step i of a tight loop: it looks at every 64th step only.
func (e *Env) Tick(i int) error {
	if i%64 != 0 {
		return nil
	}
	return e.Check()
}

// Rand returns a random number in [0, 1).
func (e *Env) Rand() float64 {
	if e.Random == nil {
		return rand.Float64()
	}
	return e.Random()
}

// CheckVariableName says why a user may not define a variable of that name.
func CheckVariableName(name string) error {
	if name == "CURRENT" {
		return nil
	}
	return checkName(name, false)
}

func checkName(name string, system bool) error {
	if name == "" {
		return errs.New(mongo.FailedToParse, "empty variable names are not allowed")
	}
	for i, c := range []byte(name) {
		switch {
		case c >= 'a' && c <= 'z', c >= utf8.RuneSelf:
		case c >= 'A' && c <= 'Z' && (system || i > 0):
		case (c >= '0' && c <= '9' || c == '_') && i > 0:
		default:
			return errs.New(mongo.FailedToParse, "'%s' has an invalid character for a variable name: '%c'", name, c)
		}
	}
	return nil
}
