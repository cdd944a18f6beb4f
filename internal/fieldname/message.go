package fieldname

import "strings"

// envelope is a part of a command or a reply that holds documents.
type envelope struct {
	// parts is nil where the documents begin.
	parts map[string]*envelope
	// stored is set for whole documents, and unset for those whose names are paths.
	stored bool
}

// These lead from the top of a message to its documents. A path passes through arrays.
const (
	storedDocuments = `documents value values results ops.document cursor.firstBatch cursor.nextBatch`
	pathDocuments   = `
		filter query update sort projection fields hint min max arrayFilters pipeline validator keyPattern keyValue
		updates.q updates.u updates.sort updates.hint updates.arrayFilters deletes.q deletes.hint
		ops.filter ops.updateMods ops.sort ops.hint ops.arrayFilters writeErrors.keyPattern writeErrors.keyValue
		indexes.key indexes.partialFilterExpression indexes.wildcardProjection indexes.weights index.keyPattern`
)

var message = func() *envelope {
	root := &envelope{parts: map[string]*envelope{}}
	root.add(storedDocuments, true)
	root.add(pathDocuments, false)
	root.parts["explain"] = root
	return root
}()

func (e *envelope) add(paths string, stored bool) {
	for path := range strings.FieldsSeq(paths) {
		node := e
		if outer, inner, nested := strings.Cut(path, "."); nested {
			if e.parts[outer] == nil {
				e.parts[outer] = &envelope{parts: map[string]*envelope{}}
			}
			node, path = e.parts[outer], inner
		}
		node.parts[path] = &envelope{stored: stored}
	}
}

// Message is the parent of the fields of a request or a reply on a namespace.
func Message(namespace string) Parent { return Parent{namespace: namespace, envelope: message} }

// enter follows a name that MongoDB puts around documents, and reports false for any other.
func (p Parent) enter(name string) (Parent, bool) {
	top := Top(p.namespace)
	if p.envelope != nil {
		part := p.envelope.parts[name]
		if part != nil && part.parts != nil {
			top.envelope = part
		}
		top.literal = part != nil && part.stored
		return top, part != nil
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
