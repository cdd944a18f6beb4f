package seed

import (
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
)

const maxEventAge = time.Second

// events takes the documents that a batch of change events shows. The stream may be older than the capture.
func (s *Seeder) events(step *order.Step) {
	unaltered := step.Streams() && step.Cursor.Query().WholeEvents
	for _, value := range bsonx.Fields(step.Batch().Documents) {
		event := bsonx.Nested(value)
		id, at := bsonx.Path(event, "documentKey._id"), mongo.StampOf(bsonx.Get(event, "clusterTime"))
		if id.Type == bsonx.TypeMissing || at == 0 {
			continue
		}
		c, ok := s.collection(step, mongo.EventNamespace(event))
		if !ok || !c.Partial() {
			continue
		}
		// An event that is later than every captured write comes from a client that the capture does not show.
		unseen := at > c.lastWrite && (c.lastWrite != 0 || !c.written)
		switch doc, held := bsonx.Nested(bsonx.Get(event, "fullDocument")), c.held(id); {
		case bsonx.Has(doc, "_id") && (unseen || held == nil && !c.Known(id)):
			// A stream that lags or catches up shows what may have changed again since.
			live := at >= max(c.lastWrite, c.lastRead) && mongo.NewStamp(uint32(step.Asked.Add(step.RecordedLatency).Unix()), 0).Sub(at) <= maxEventAge
			if c.put(doc, unaltered && live) {
				c.supply(nil)
				c.saved.add(doc, raced)
			}
		case unseen && held != nil && c.lose(id):
			c.supply(nil)
		}
	}
}
