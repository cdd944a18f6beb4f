package mongo

import "github.com/mongosleuth/mongosleuth/internal/bsonx"

// Visit passes every name, option and value of a command through change, and returns
// the command with the results. If nothing changes, it returns body itself.
//
// A filter, a stored document and whatever is not known are each one [PartValue], with
// all that they hold. So is a name that is not a string, and in a command that
// [Lookup] does not know, every field but the generic ones.
func Visit(body bsonx.Doc, change func(Part, bsonx.Value) bsonx.Value) bsonx.Doc {
	first, _ := bsonx.First(body)
	command, isFirst := Lookup(first), true
	return bsonx.Rewrite(body, func(name string, v bsonx.Value) bsonx.Value {
		place := command.place(name, v, isFirst)
		isFirst = false
		if place == Message && v.Type == bsonx.TypeDocument {
			return bsonx.Document(Visit(v.Data, change))
		}
		return place.walk(v, func(at *Place, v bsonx.Value) bsonx.Value {
			switch {
			case at.enters(v):
				return v
			case at.inReply, at.Part == PartOption && v.Type == bsonx.TypeDocument, at.Part != PartOption && v.Type != bsonx.TypeString:
				return change(PartValue, v)
			}
			return change(at.Part, v)
		})
	})
}

// place returns the place of one of a command's top-level fields.
func (c Command) place(name string, v bsonx.Value, first bool) *Place {
	switch {
	case !c.known && (first || !new(Generic).Take(name, v)), name == "explain" && !first:
		return unknown
	case first && c.Has(OnCollection) && c.Name != "getMore" && v.Type == bsonx.TypeString:
		return &Place{Part: PartCollection}
	case first && bsonx.Equal(v, bsonx.Int32(1), nil):
		return &Place{Part: PartOption}
	case name == "filter" && c.Name == "listDatabases":
		return &Place{fields: map[string]*Place{"name": {Part: PartDatabase}}}
	case name == "filter" && c.Name == "listCollections":
		return &Place{fields: map[string]*Place{"name": {Part: PartCollection}}}
	}
	return Message.Field(name)
}

// walk passes a value at p through change, and then its fields or elements as far down as places are known.
func (p *Place) walk(v bsonx.Value, change func(*Place, bsonx.Value) bsonx.Value) bsonx.Value {
	enters := p.enters(v)
	v = change(p, v)
	if enters {
		v.Data = bsonx.Rewrite(v.Data, func(name string, inner bsonx.Value) bsonx.Value {
			if v.Type == bsonx.TypeArray {
				return p.walk(inner, change)
			}
			return p.Field(name).walk(inner, change)
		})
	}
	return v
}

// enters reports whether a value at p is a document or an array whose contents have places of their own.
func (p *Place) enters(v bsonx.Value) bool {
	hasFields := p != Message && (p.fields != nil || p.anyField != nil)
	return v.Type == bsonx.TypeDocument && hasFields || v.Type == bsonx.TypeArray && (hasFields || p.Part == PartOption)
}
