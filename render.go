package mongosleuth

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
	"github.com/mongosleuth/mongosleuth/analyze/restore"
	"github.com/mongosleuth/mongosleuth/render"
)

// Result is anything that [Render] can write.
type Result interface {
	*analyze.Report | *compare.Result | *restore.Result | analyze.Change | analyze.Rule | []analyze.Rule
}

// RenderOptions say how a result is written. The zero value gives a plain table with real values.
type RenderOptions struct {
	// Format is a table, JSON, Markdown or HTML. A change is a line of text, or of JSON Lines.
	Format render.Format
	Color  bool
	// Full gives a report as a table or Markdown with every finding and its evidence, the rules,
	// clients, servers, replay and collections, and a comparison with all its tables. HTML and JSON always have them.
	Full bool
	// Redact shows pseudonyms for captured values. HTML and Markdown do so too, unless ShowValues is set.
	Redact, ShowValues bool
	// Redactor, if set, makes the pseudonyms, so that they are the same in several results.
	Redactor *captured.Redactor
}

// Redacts reports whether the options ask for pseudonyms.
func (o RenderOptions) Redacts() bool { return o.Redact || o.Format.PassedAround() && !o.ShowValues }

// Render writes a result for people or programs.
func Render[R Result](w io.Writer, result R, options RenderOptions) error {
	style := render.Style{Format: cmp.Or(options.Format, render.Table), Color: options.Color, Redacted: options.Redacts(), Full: options.Full}
	formats := []render.Format{render.Table, render.JSON, render.Markdown, render.HTML}
	if _, isChange := any(result).(analyze.Change); isChange {
		formats = append(formats, render.JSONLines)
	}
	switch value := reflect.ValueOf(result); {
	case value.Kind() == reflect.Pointer && value.IsNil():
		return errors.New("there is no result to render")
	case !slices.Contains(formats, style.Format):
		return fmt.Errorf("cannot render the format %q: use one of %q", style.Format, formats)
	}
	if !style.Redacted {
		return render.Write(w, result, style)
	}
	if check, ok := any(result).(*restore.Result); ok && !check.Redactable {
		return errors.New("the restore check cannot be redacted: run it with Redactable, or render it with ShowValues")
	}
	return render.Write(w, captured.Redact(cmp.Or(options.Redactor, captured.NewRedactor()), result), style)
}
