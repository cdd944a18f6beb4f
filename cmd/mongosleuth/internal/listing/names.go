package listing

import (
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/render"
)

// RedactsBodies reports whether the listing hides field names, and so needs [Options.Survey] of its whole input.
func (o *Options) RedactsBodies() bool { return o.Redactor != nil && o.hasBodies() }

func (o *Options) hasBodies() bool {
	return o.Bodies || o.Format == render.JSON || o.Format == render.JSONLines
}

// Survey learns from events which documents are maps, so that the first row already hides their keys.
func (o *Options) Survey(events []wire.Event) {
	for _, event := range events {
		switch x := event.Exchange; event.Kind {
		case wire.Requested:
			o.maps.Learn(fieldname.Message(x.Request.Namespace()), x.Request.Body)
		case wire.Ended:
			o.maps.Learn(fieldname.Message(x.Request.Namespace()), x.Reply.Body)
		}
	}
}
