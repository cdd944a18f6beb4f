package redact

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
)

// maxNames bounds each table of names. What finds no room is hidden.
const maxNames = 200_000

// Knowledge is what messages show of field names. A name is judged once for the whole
// capture, wherever it stands, since a pipeline can move a field to any level.
type Knowledge struct {
	maps fieldname.Maps
	// surveyed is set if the whole input was read before its first message was redacted.
	surveyed bool
	// chosen is true for a name that a programmer chose, and false for one that is data.
	chosen map[string]bool
	// keyed has the fields that hold data as keys, so that a number after them in a path is no position.
	keyed    map[string]bool
	expiring expiries
}

func newKnowledge() *Knowledge {
	return &Knowledge{chosen: map[string]bool{}, keyed: map[string]bool{}, expiring: expiries{}}
}

// Survey learns from a whole input which field names are data, and which dates
// a TTL index reads. It calls read twice, to be shown the input's events.
func Survey(read func(show func([]wire.Event)) error) (*Knowledge, error) {
	k := newKnowledge()
	k.surveyed = true
	for _, visit := range []func(*wire.Request, bsonx.Doc){k.learn, k.judge} {
		if err := read(func(events []wire.Event) { eachBody(events, visit) }); err != nil {
			return nil, err
		}
	}
	return k, nil
}

// Know gives r a [Survey] of its input, before the first message. Without one, any nested name may be the key of a map, and is hidden.
func (r *Redactor) Know(surveyed *Knowledge) { r.known = surveyed }

func eachBody(events []wire.Event, visit func(*wire.Request, bsonx.Doc)) {
	for _, event := range events {
		switch x := event.Exchange; event.Kind {
		case wire.Requested:
			visit(&x.Request, x.Request.Body)
		case wire.Ended:
			visit(&x.Request, x.Reply.Body)
		}
	}
}

// meet takes a request or its reply just before that is redacted.
func (k *Knowledge) meet(request *wire.Request, body bsonx.Doc) {
	if !k.surveyed {
		k.learn(request, body)
		k.judge(request, body)
	}
}

func (k *Knowledge) learn(request *wire.Request, body bsonx.Doc) {
	k.maps.Learn(fieldname.Message(request.Namespace()), body)
	k.expiring.learn(request, body)
}

func (k *Knowledge) judge(request *wire.Request, body bsonx.Doc) {
	k.maps.Keys(fieldname.Message(request.Namespace()), body, func(key fieldname.Key) {
		if key.Data && key.Under != "" {
			note(k.keyed, key.Under, true)
		}
		_, judged := k.chosen[key.Name]
		// Without a survey, a name has been written by now, and must go on being written so.
		if (!judged || key.Data && k.surveyed) && fieldname.IsIdentifier(key.Name) {
			note(k.chosen, key.Name, !key.Data && (k.surveyed || key.Under == ""))
		}
	})
}

func note(table map[string]bool, name string, value bool) {
	if old, has := table[name]; has && old != value || !has && len(table) < maxNames && len(name) <= bounded.MaxName {
		table[strings.Clone(name)] = value
	}
}
