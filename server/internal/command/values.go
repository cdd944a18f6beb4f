package command

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

const uuidSubtype = 4

func uuidValue(id [16]byte) bsonx.Value { return bsonx.Binary(uuidSubtype, id[:]) }

// single returns a document of one field.
func single(name string, v bsonx.Value) bsonx.Doc { return begin(name, v).Doc() }

func present(v bsonx.Value) bool { return v.Type != bsonx.TypeMissing }
