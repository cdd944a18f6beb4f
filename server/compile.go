package server

import (
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/server/internal/collation"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// CompileFilter returns the server's test of documents for a query filter, a
// validator or the filter of a partial index, under a collation that may be nil.
// A document on which the filter fails does not match. The test gives an error
// only where a document calls for a feature that the server lacks. All arguments
// must be valid BSON, and the filter must not change afterwards.
func CompileFilter(filter, collationSpec bsoncore.Document) (func(bsoncore.Document) (bool, error), error) {
	collator, err := collation.Parse(collationSpec)
	if err != nil {
		return nil, fmt.Errorf("reading the collation: %w", err)
	}
	compiled, err := query.Compile(filter, &expr.Env{Collator: collator, Now: time.Now()})
	if err != nil {
		return nil, fmt.Errorf("compiling the filter: %w", err)
	}
	return func(doc bsoncore.Document) (bool, error) {
		matched, err := compiled.Match(doc)
		if failure, ok := errors.AsType[*errs.Error](err); ok && failure.Unsupported != "" {
			return false, err
		}
		return matched, nil
	}, nil
}

// CompileIndex returns what gives a document's distinct keys in an index, or
// the error for which the index refuses it. Keys are equal where a unique index
// takes them to be. Hashed and wildcard indexes give none.
func CompileIndex(spec bsoncore.Document) (func(bsoncore.Document) ([][]byte, error), error) {
	index, err := store.NewIndex(spec)
	if err != nil {
		return nil, fmt.Errorf("compiling the index: %w", err)
	}
	return func(doc bsoncore.Document) ([][]byte, error) {
		keys, _, err := index.Keys(doc)
		return keys, err
	}, nil
}
