package dump

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// maxMetadata is far more than the options and 64 indexes of a collection take.
const maxMetadata = 32 << 20

// metadata is mongodump's description of a collection.
type metadata struct {
	Options        bson.Raw   `bson:"options,omitempty"`
	Indexes        []bson.Raw `bson:"indexes"`
	UUID           string     `bson:"uuid,omitempty"`
	CollectionName string     `bson:"collectionName"`
	Type           Type       `bson:"type"`
	Partial        bool       `bson:"mongosleuthPartial,omitempty"`
}

// exactForm is a field that the metadata has if Extended JSON cannot express it,
// as when a view compares with the document {$date: "soon"}. It holds the [metadata] as BSON.
type exactForm struct {
	BSON []byte `json:"mongosleuthBSON"`
}

// describe fills in c from its metadata in Extended JSON, and returns the
// collection name given there, if any.
func (c *Collection) describe(text []byte) (name string, err error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	// The Extended JSON reader stops at the end of the first object and is
	// lenient with what it skips.
	var exact exactForm
	if err := json.Unmarshal(text, &exact); err != nil {
		return "", fmt.Errorf("the metadata is not a JSON object: %w", err)
	}
	var m metadata
	if exact.BSON != nil {
		err = bsonx.Validate(exact.BSON)
		if err == nil {
			err = bson.Unmarshal(exact.BSON, &m)
		}
	} else if bson.UnmarshalExtJSON(text, true, &m) != nil {
		c.Relaxed, m = true, metadata{}
		err = bson.UnmarshalExtJSON(text, false, &m)
	}
	if err != nil {
		return "", fmt.Errorf("the metadata is not mongodump's: %w", err)
	}
	c.Described, c.Partial = true, m.Partial
	if len(m.Options) > 0 {
		if err := bsonx.Validate(m.Options); err != nil {
			return "", fmt.Errorf("the options: %w", err)
		}
		c.Options = bsonx.Doc(m.Options)
	}
	for i, index := range m.Indexes {
		if bsonx.Validate(index) != nil || bsonx.Get(index, "key").Type != bsonx.TypeDocument {
			return "", fmt.Errorf("index %d has no key", i+1)
		}
		c.Indexes = append(c.Indexes, bsonx.Doc(index))
	}
	if m.UUID != "" {
		c.UUID, err = hex.DecodeString(m.UUID)
		if err != nil || len(c.UUID) != 16 {
			return "", errors.New("the uuid is not 32 hexadecimal digits")
		}
	}
	switch {
	case bsonx.Text(bsonx.Get(c.Options, "viewOn")) != "":
		c.Type = View
	case m.Type == TimeSeries:
		c.Type = TimeSeries
	}
	return m.CollectionName, nil
}

// metadataText is the content of c's metadata file. It is canonical Extended
// JSON, which keeps the type of every number.
func (c *Collection) metadataText() ([]byte, error) {
	m := metadata{
		Options:        bson.Raw(c.Options),
		Indexes:        []bson.Raw{},
		UUID:           hex.EncodeToString(c.UUID),
		CollectionName: c.Name,
		Type:           c.Type,
		Partial:        c.Partial,
	}
	for _, index := range c.Indexes {
		m.Indexes = append(m.Indexes, bson.Raw(index))
	}
	want, err := bson.Marshal(m)
	if err != nil {
		return nil, err
	}
	text, err := bson.MarshalExtJSON(m, true, false)
	if err != nil {
		return nil, err
	}
	var read bson.Raw
	if bson.UnmarshalExtJSON(text, false, &read) == nil && bytes.Equal(read, want) {
		return text, nil
	}
	exact, err := json.Marshal(exactForm{want})
	return slices.Concat(bytes.TrimSuffix(text, []byte("}")), []byte(","), bytes.TrimPrefix(exact, []byte("{"))), err
}

// owner is the collection whose documents are dumped under name: those of a
// time series go by the name of its buckets.
func owner(name string) string { return strings.TrimPrefix(name, mongo.BucketsPrefix) }
