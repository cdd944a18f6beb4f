package mongo

import (
	"cmp"
	"encoding/binary"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Stamp is the timestamp of an oplog entry as one number, which grows along an oplog. It is 0 for none.
type Stamp uint64

// NewStamp takes the two parts of a timestamp.
func NewStamp(seconds, increment uint32) Stamp { return Stamp(seconds)<<32 | Stamp(increment) }

// StampOf is 0 for a value that is no timestamp.
func StampOf(v bsonx.Value) Stamp {
	seconds, increment, _ := v.TimestampOK()
	return NewStamp(seconds, increment)
}

// OperationTime is that of a reply, and 0 from a server that has no oplog.
func OperationTime(reply bsonx.Doc) Stamp { return StampOf(bsonx.Get(reply, "operationTime")) }

// Value is the stamp as BSON.
func (s Stamp) Value() bsonx.Value { return bsonx.Timestamp(uint32(s>>32), uint32(s)) }

// Increment tells the stamps of one second apart. It counts from 1.
func (s Stamp) Increment() uint32 { return uint32(s) }

// Sub is the time from an earlier stamp to this one, in whole seconds.
func (s Stamp) Sub(earlier Stamp) time.Duration {
	return time.Duration(int64(s>>32)-int64(earlier>>32)) * time.Second
}

// OpTime is a place in an oplog. Only the primary of a term writes entries with that term.
type OpTime struct {
	// Term is 0 if it is not known.
	Term  int64 `json:"term"`
	Stamp Stamp `json:"stamp"`
}

// ReadOpTime reads a document with the fields ts and t, such as an oplog entry.
func ReadOpTime(doc bsonx.Doc) OpTime {
	term, _ := bsonx.Int(bsonx.Get(doc, "t"))
	return OpTime{max(0, term), StampOf(bsonx.Get(doc, "ts"))}
}

// Compare orders places by term, and then by time.
func (o OpTime) Compare(other OpTime) int {
	return cmp.Or(cmp.Compare(o.Term, other.Term), cmp.Compare(o.Stamp, other.Stamp))
}

// Value is the inverse of [ReadOpTime].
func (o OpTime) Value() bsonx.Value {
	return new(bsonx.Builder).Add("ts", o.Stamp.Value()).Add("t", bsonx.Int64(o.Term)).Document()
}

// ElectionID is the inverse of [TermOf].
func ElectionID(term int64) bson.ObjectID {
	id := bson.ObjectID{0x7f, 0xff, 0xff, 0xff}
	binary.BigEndian.PutUint64(id[4:], uint64(term))
	return id
}

// TermOf is the term that MongoDB puts in an election id. It is 0 for an id of any other make.
func TermOf(election bson.ObjectID) int64 {
	if binary.BigEndian.Uint32(election[:4]) != 0x7fffffff {
		return 0
	}
	return max(0, int64(binary.BigEndian.Uint64(election[4:])))
}

// WrittenAt reads from the reply to a write where the last of it stands in the oplog. The stamp is 0 from
// a server that has no oplog. Only a primary's replies to insert, update and delete give the term.
func WrittenAt(reply bsonx.Doc) (at OpTime) {
	for name, value := range bsonx.Fields(reply) {
		switch name {
		case "electionId":
			election, _ := value.ObjectIDOK()
			at.Term = TermOf(election)
		case "operationTime":
			at.Stamp = StampOf(value)
		}
	}
	return at
}
