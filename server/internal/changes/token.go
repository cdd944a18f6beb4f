package changes

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// token is a resume token. Like MongoDB's, it is hexadecimal, starts with 0x82
// and the cluster time, and sorts in the order of events.
type token struct {
	Position
	// invalidate is set for the invalidate event that follows the change at Position.
	invalidate bool
	run        uint32
}

const (
	tokenMark = 0x82
	tokenSize = 1 + 8 + 4 + 1 + 4
)

func (t token) document() bsonx.Value {
	data := make([]byte, tokenSize)
	data[0] = tokenMark
	binary.BigEndian.PutUint64(data[1:], uint64(t.time))
	binary.BigEndian.PutUint32(data[9:], t.index)
	if t.invalidate {
		data[13] = 1
	}
	binary.BigEndian.PutUint32(data[14:], t.run)
	return new(bsonx.Builder).Add("_data", bsonx.String(fmt.Sprintf("%X", data))).Document()
}

func parseToken(doc bsonx.Doc) (token, error) {
	text, ok := bsonx.Get(doc, "_data").StringValueOK()
	if !ok {
		return token{}, errs.New(40647, "Bad resume token: _data of missing or of wrong type. Expected string")
	}
	data, err := hex.DecodeString(text)
	switch {
	case err != nil:
		return token{}, errs.New(mongo.FailedToParse, "resume token string was not a valid hex string")
	case len(data) < 9 || data[0] != tokenMark:
		return token{}, errs.New(mongo.InvalidResumeToken, "Bad resume token: it does not start with a cluster time")
	case len(data) != tokenSize:
		// It is another server's.
		return token{}, errHistoryLost
	}
	return token{
		Position:   Position{mongo.Stamp(binary.BigEndian.Uint64(data[1:])), binary.BigEndian.Uint32(data[9:])},
		invalidate: data[13] != 0,
		run:        binary.BigEndian.Uint32(data[14:]),
	}, nil
}
