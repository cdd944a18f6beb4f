package listing

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// IDs are values to look for. The text of one stands for each BSON value that it could mean.
type IDs []bsonx.Value

// Add reads text as a string, and also as whatever else it spells: a number,
// an ObjectId or a UUID in hexadecimal, an RFC 3339 time, or Extended JSON.
// It takes the shell's ObjectId("...") and UUID("...") too.
func (ids *IDs) Add(text string) error {
	*ids = append(*ids, bsonx.String(text))
	if value, err := parseExtendedJSON(text); err == nil {
		*ids = append(*ids, value)
	} else if strings.HasPrefix(text, `{"`) {
		return fmt.Errorf("not valid Extended JSON: %w", err)
	}
	for _, constructor := range []string{"ObjectId(", "UUID(", "ISODate("} {
		if argument, ok := strings.CutPrefix(text, constructor); ok {
			text = strings.Trim(argument, `"')`)
		}
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		*ids = append(*ids, bsonx.Date(at.UnixMilli()))
	}
	*ids = append(*ids, hexMeanings(text)...)
	return nil
}

// hexMeanings are the ObjectId or the UUIDs that text spells, if any.
func hexMeanings(text string) []bsonx.Value {
	raw, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
	switch {
	case err == nil && len(raw) == len(bson.ObjectID{}):
		return []bsonx.Value{bsonx.ObjectID([12]byte(raw))}
	case err == nil && len(raw) == 16:
		return []bsonx.Value{bsonx.Binary(bson.TypeBinaryUUID, raw), bsonx.Binary(bson.TypeBinaryUUIDOld, raw)}
	}
	return nil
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
func holdsAny(body bsonx.Doc, ids IDs) bool {
	for name, value := range bsonx.Fields(body) {
		if name != "ok" && ids.within(value) {
			return true
		}
	}
	return false
}

func (ids IDs) within(value bsonx.Value) bool {
	if slices.ContainsFunc(ids, func(id bsonx.Value) bool { return bsonx.Equal(id, value, nil) }) {
		return true
	}
	for _, inner := range bsonx.Fields(bsonx.Nested(value)) {
		if ids.within(inner) {
			return true
		}
	}
	return false
}
