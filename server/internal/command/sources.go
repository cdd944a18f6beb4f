package command

import (
	"bytes"
	"maps"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/aggregate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// Source runs the first stages that report on the server.
func (p *pipelineCatalog) Source(ns mongo.Namespace, stage string, spec bsonx.Value) (aggregate.Stream, error) {
	e, coll := p.engine, p.catalog.Collection(ns)
	if e.running.inTransaction() {
		return nil, errs.New(mongo.OperationNotSupportedInTransaction, "Stage not supported inside of a multi-document transaction: %s", stage)
	}
	switch stage {
	case "$collStats":
		if coll == nil {
			return nil, errs.New(mongo.NamespaceNotFound, "Collection [%s] not found.", ns)
		}
		return e.collStatsStage(coll, bsonx.Nested(spec))
	case "$indexStats":
		return indexStatsStage(coll), nil
	case "$listLocalSessions", "$listSessions":
		sessions := e.listSessionsStage()
		p.listedBytes += sessions.Bytes()
		return sessions, nil
	}
	return nil, errs.Unsupported(stage)
}

func (e *Engine) collStatsStage(coll *store.Collection, spec bsonx.Doc) (aggregate.Stream, error) {
	var b bsonx.Builder
	b.Add("ns", bsonx.String(coll.NS.String())).Add("localTime", bsonx.Date(e.now.UnixMilli()))
	for option, value := range bsonx.Fields(spec) {
		switch option {
		case "count":
			b.Add("count", bsonx.Integer(int64(coll.Len())))
		case "storageStats":
			b.Add("storageStats", bsonx.Document(storageStats(coll, max(bsonx.Clamp(bsonx.Get(bsonx.Nested(value), "scale")), 1))))
		default:
			return nil, errs.Unsupported("$collStats." + option)
		}
	}
	return &aggregate.List{b.Doc()}, nil
}

// indexStatsStage lists the indexes. Their use is not counted, so it has no accesses field.
func indexStatsStage(coll *store.Collection) aggregate.Stream {
	var docs aggregate.List
	if coll != nil {
		for _, index := range coll.Indexes() {
			docs = append(docs, new(bsonx.Builder).
				Add("name", bsonx.String(index.Name)).Add("key", bsonx.Document(index.Key)).Add("spec", bsonx.Document(index.Spec)).Doc())
		}
	}
	return &docs
}

func (e *Engine) listSessionsStage() *aggregate.List {
	var docs aggregate.List
	for _, id := range slices.SortedFunc(maps.Keys(e.sessions), func(a, b sessionID) int { return bytes.Compare(a[:], b[:]) }) {
		docs = append(docs, new(bsonx.Builder).
			Add("_id", bsonx.Document(id.document())).Add("lastUse", bsonx.Date(e.sessions[id].lastUse.UnixMilli())).Doc())
	}
	return &docs
}
