package replay

import (
	"context"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/judge"
)

// dumpMoment is what tells when a dump was taken.
type dumpMoment struct {
	judge.Dump
	// end is that of its oplog, or 0.
	end mongo.Stamp
}

func momentOf(d *dump.Dump) (moment dumpMoment, err error) {
	moment.Learned = d.Learned()
	moment.Taken = sync.OnceValue(func() time.Time { return newestID(d) })
	end, found, err := d.OplogEnd()
	if found {
		moment.end, moment.Taken = mongo.NewStamp(end.T, end.I), func() time.Time { return time.Unix(int64(end.T), 0) }
	}
	return moment, err
}

// newestID returns the time of the latest ObjectId that is an _id in a dump, or the zero Time.
// A collection with one from the future has ids of another make, and does not count.
func newestID(d *dump.Dump) (newest time.Time) {
	each := map[*dump.Collection]time.Time{}
	// The dump was loaded without an error, and a later one would only leave the time unknown.
	_ = d.Documents(context.Background(), func(c *dump.Collection, doc bsonx.Doc) error {
		if id, ok := bsonx.Get(doc, "_id").ObjectIDOK(); ok && bson.ObjectID(id).Timestamp().After(each[c]) {
			each[c] = bson.ObjectID(id).Timestamp()
		}
		return nil
	})
	tomorrow := time.Now().AddDate(0, 0, 1)
	for _, at := range each {
		if at.After(newest) && at.Before(tomorrow) && at.Unix() > 0 {
			newest = at
		}
	}
	return newest
}

func dumpWarnings(notes []string) (warnings []wire.Warning) {
	for _, note := range notes {
		warnings = append(warnings, wire.Warning{Code: "dump", Message: note})
	}
	return warnings
}
