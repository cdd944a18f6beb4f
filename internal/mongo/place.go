package mongo

import (
	"maps"
	"strings"
)

// Part says what a value in a message is.
type Part uint8

// The parts.
const (
	// PartValue is an application's data, and anything that is not known to be something else.
	PartValue Part = iota
	// PartOption is a setting, a count or a code of the protocol.
	PartOption
	// PartDatabase, PartCollection and PartNamespace name a database, a collection, and "db.collection".
	PartDatabase
	PartCollection
	PartNamespace
	// PartField is a field path that stands as a plain string, without a $.
	PartField
	// PartName names an index, an application, a replica set or a host.
	PartName
)

// Holds says whether a place has an application's documents in it.
type Holds uint8

// What a place can hold.
const (
	HoldsNone Holds = iota
	// HoldsBelow is a place of MongoDB's own with documents further down, such as a cursor.
	HoldsBelow
	// HoldsStored is whole documents, in whose field names a dot is only a character.
	HoldsStored
	// HoldsPaths is filters, updates, pipelines and the like, whose field names are paths.
	HoldsPaths
)

// Place is a position in a message, reached from [Message] by field names. The
// elements of an array have the place of the array. The zero Place holds only values.
type Place struct {
	// Part is what a value here is, unless it is a document.
	Part  Part
	Holds Holds
	// Own is set on a name that says where the message itself runs.
	Own bool

	// inReply is set on a field that no request has.
	inReply bool
	// read and written are set where a pipeline names a collection, by a string or by a document.
	read, written bool
	fields        map[string]*Place
	// anyField is the place of fields whose names the application chooses.
	anyField *Place
}

// Field returns the place of a field in a document that stands at p.
func (p *Place) Field(name string) *Place {
	if place := p.fields[name]; place != nil {
		return place
	}
	if p.anyField != nil {
		return p.anyField
	}
	return unknown
}

// define describes the places at some dotted paths below p.
func (p *Place) define(as Place, paths string) {
	for path := range strings.FieldsSeq(paths) {
		at := p
		for name := range strings.SplitSeq(path, ".") {
			if as.Holds != HoldsNone {
				at.Holds = HoldsBelow
			}
			if at.fields == nil {
				at.fields = map[string]*Place{}
			}
			if at.fields[name] == nil {
				at.fields[name] = new(Place)
			}
			at = at.fields[name]
		}
		*at = as
	}
}

// Message is the top of any request or reply.
var Message = new(Place)

var (
	unknown  = new(Place)
	pipeline = &Place{Holds: HoldsPaths}
	// join has the options of all the stages that name a collection.
	join = new(Place)
)

func init() {
	join.define(Place{Part: PartDatabase}, `db`)
	join.define(Place{Part: PartCollection}, `coll`)
	target := maps.Clone(join.fields)
	join.define(Place{Part: PartCollection, fields: target, read: true}, `from`)
	join.define(Place{Part: PartCollection, fields: target, written: true}, `into`)
	join.define(Place{Part: PartField}, `localField foreignField connectFromField connectToField depthField`)
	join.fields["pipeline"] = pipeline
	pipeline.fields = map[string]*Place{
		"$lookup": join, "$graphLookup": join, "$facet": {anyField: pipeline},
		"$unionWith": {Part: PartCollection, fields: join.fields, read: true},
		"$out":       {Part: PartCollection, fields: join.fields, written: true},
		"$merge":     {Part: PartCollection, fields: join.fields, written: true},
	}

	m := Message
	m.define(Place{Holds: HoldsStored}, `documents value values results ops.document cursor.firstBatch cursor.nextBatch`)
	m.define(Place{Holds: HoldsPaths}, `
		filter query update sort projection fields hint min max arrayFilters validator keyPattern keyValue
		updates.q updates.u updates.sort updates.hint updates.arrayFilters deletes.q deletes.hint
		ops.filter ops.updateMods ops.sort ops.hint ops.arrayFilters writeErrors.keyPattern writeErrors.keyValue
		indexes.key indexes.partialFilterExpression indexes.wildcardProjection indexes.weights index.keyPattern`)
	m.fields["pipeline"], m.fields["explain"] = pipeline, m

	m.define(Place{Part: PartDatabase, Own: true}, `$db`)
	m.define(Place{Part: PartCollection, Own: true}, `collection`)
	m.define(Place{Part: PartNamespace, Own: true}, `nsInfo.ns`)
	m.define(Place{Part: PartNamespace}, `renameCollection to`)
	m.define(Place{Part: PartCollection}, `toCollection viewOn out out.replace out.merge out.reduce`)
	m.define(Place{Part: PartDatabase}, `out.db`)
	m.define(Place{Part: PartField}, `key`)
	m.define(Place{Part: PartName}, `indexes.name client.application.name`)
	m.define(Place{Part: PartOption}, `
		$readPreference.mode readConcern.level writeConcern.w writeConcern.j writeConcern.wtimeout
		ordered limit skip batchSize singleBatch tailable awaitData maxTimeMS maxAwaitTimeMS upsert new remove
		txnNumber autocommit startTransaction mechanism helloOk compression getMore cursors
		updates.upsert updates.multi deletes.limit cursor.batchSize
		indexes.unique indexes.sparse indexes.expireAfterSeconds client.driver.name client.driver.version`)

	m.define(Place{Part: PartNamespace, Own: true, inReply: true}, `cursor.ns`)
	m.define(Place{Part: PartName, inReply: true}, `setName hosts passives arbiters primary me`)
	m.define(Place{Part: PartOption, inReply: true}, `
		ok code codeName errorLabels n nModified done cursor.id upserted.index lastErrorObject.n lastErrorObject.updatedExisting
		writeErrors.index writeErrors.code writeConcernError.code writeConcernError.codeName
		isWritablePrimary ismaster secondary minWireVersion maxWireVersion`)
}

// IsJoin reports whether a pipeline stage names another collection, to read or to write.
func IsJoin(stage string) bool { return pipeline.Field(stage).fields != nil }

// JoinOption says what an option of such a stage is.
func JoinOption(name string) Part { return join.Field(name).Part }
