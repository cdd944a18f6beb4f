package listing

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// ID is a value to look for, as each BSON value that its text could mean.
type ID struct{ meanings []bsonx.Value }

// ParseID reads text as a string, and also as whatever else it spells: a number,
// an ObjectId or a UUID in hexadecimal, an RFC 3339 time, or Extended JSON.
// It takes the shell's ObjectId("...") and UUID("...") too.
func ParseID(text string) (ID, error) {
	meanings := []bsonx.Value{bsonx.String(text)}
	if value, err := parseExtendedJSON(text); err == nil {
		meanings = append(meanings, value)
	} else if strings.HasPrefix(text, `{"`) {
		return ID{}, fmt.Errorf("not valid Extended JSON: %w", err)
	}
	for _, constructor := range []string{"ObjectId(", "UUID(", "ISODate("} {
		if argument, ok := strings.CutPrefix(text, constructor); ok {
			text = strings.Trim(argument, `"')`)
		}
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		meanings = append(meanings, bsonx.Date(at.UnixMilli()))
	}
	return ID{append(meanings, hexMeanings(text)...)}, nil
}

// hexMeanings are the ObjectId or the UUIDs that text spells, if any.
func hexMeanings(text string) (meanings []bsonx.Value) {
	switch raw, err := hex.DecodeString(strings.ReplaceAll(text, "-", "")); {
	case err != nil:
	case len(raw) == len(bson.ObjectID{}):
		meanings = append(meanings, bsonx.ObjectID([12]byte(raw)))
	case len(raw) == 16:
		for _, subtype := range []byte{bson.TypeBinaryUUID, bson.TypeBinaryUUIDOld} {
			meanings = append(meanings, bsonx.Binary(subtype, raw))
		}
	}
	return meanings
}

func parseExtendedJSON(text string) (bsonx.Value, error) {
	var whole json.RawMessage
	if err := json.Unmarshal([]byte(text), &whole); err != nil {
		return bsonx.Value{}, err
	}
	var doc bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(`{"v":`+text+"}"), false, &doc); err != nil {
		return bsonx.Value{}, err
	}
	if err := bsonx.Validate(doc); err != nil {
		return bsonx.Value{}, err
	}
	return bsonx.Get(doc, "v"), nil
}

// holdsAny reports whether a body has one of ids at any depth. Its ok field
// does not count, or the id 1 would be in every reply.
func holdsAny(body bsonx.Doc, ids []ID) bool {
	for name, value := range bsonx.Fields(body) {
		for _, id := range ids {
			if name != "ok" && id.within(value) {
				return true
			}
		}
	}
	return false
}

func (id ID) within(value bsonx.Value) bool {
	for _, meaning := range id.meanings {
		if bsonx.Equal(meaning, value, nil) {
			return true
		}
	}
	for _, inner := range bsonx.Fields(bsonx.Nested(value)) {
		if id.within(inner) {
			return true
		}
	}
	return false
}
