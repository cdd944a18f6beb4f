package expr_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/enginetest"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

func TestScripts(t *testing.T) { enginetest.Run(t, "testdata/script", enginetest.Eval) }

func TestUnsupportedExpressionsAreNamed(t *testing.T) {
	for spec, name := range map[string]string{
		`{$function: {body: "", args: [], lang: "js"}}`: "$function",
		`{$not: {$toHashedIndexKey: 1}}`:                "$toHashedIndexKey",
		`{$size: "$$USER_ROLES"}`:                       "$$USER_ROLES",
	} {
		_, err := expr.Compile(bsonx.Document(enginetest.Parse(t, spec)), &expr.Env{})
		if e, ok := errors.AsType[*errs.Error](err); !ok || e.Unsupported != name {
			t.Errorf("%s: got %v, want %s named", spec, err, name)
		}
	}
}

// FuzzExpression requires a valid value, or an error with a code.
func FuzzExpression(f *testing.F) {
	enginetest.Fuzz(f, "../[aecn]*/testdata/script", func(t *testing.T, spec, doc bsonx.Doc) {
		patience := 1000
		env := &expr.Env{Interrupt: func() error {
			if patience--; patience < 0 {
				return errs.New(mongo.MaxTimeMSExpired, "enough")
			}
			return nil
		}}
		var v bsonx.Value
		e, err := expr.Compile(bsonx.Document(spec), env)
		if err == nil {
			v, err = e.Eval(doc)
		}
		// A longer value may nest too deeply, which is refused where it leaves a pipeline.
		if err == nil && len(v.Data) < 7*bsonx.MaxDepth {
			err = bsonx.Validate(new(bsonx.Builder).Add("r", v).Doc())
		}
		if err != nil && errs.CodeOf(err) == 0 {
			t.Error(err)
		}
	})
}

func TestReplacedFieldKeepsNoMemory(t *testing.T) {
	doc := enginetest.Parse(t, `{s: "`+strings.Repeat("a", 10_000)+`"}`)
	if kept := cap(bsonx.With(doc, "s", bsonx.Null)); kept > 100 {
		t.Errorf("%d bytes are kept", kept)
	}
}
