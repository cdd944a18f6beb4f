package fieldname

import "github.com/mongosleuth/mongosleuth/internal/mongo"

// Message is the parent of the fields of a request or a reply on a namespace.
func Message(namespace string) Parent { return Parent{namespace: namespace, envelope: mongo.Message} }

// enter follows a name that MongoDB puts around documents, and reports false for any other.
func (p Parent) enter(name string) (Parent, bool) {
	top := Top(p.namespace)
	if p.envelope != nil {
		place := p.envelope.Field(name)
		if place.Holds == mongo.HoldsBelow {
			top.envelope = place
		}
		top.literal = place.Holds == mongo.HoldsStored
		return top, place.Holds != mongo.HoldsNone
	}
	// Change events, listed indexes and pipelines hold top-level names further down.
	switch name {
	case "fullDocument", "fullDocumentBeforeChange":
		top.literal = true
		return top, true
	case "$match", "updatedFields", "documentKey", "partialFilterExpression", "wildcardProjection", "keyPattern", "sortBy", "restrictSearchWithMatch":
		return top, true
	case "key", "pipeline":
		return top, p.field == ""
	}
	return p, false
}
