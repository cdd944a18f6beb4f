package expr

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/accumulate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

var (
	getFieldSignature = signature{0, 3041701, []param{{"field", 3041702}, {"input", 3041703}}}
	setFieldSignature = signature{4161100, 4161101, []param{{"field", 4161102}, {"value", 4161103}, {"input", 4161109}}}
	// unsetFieldSignature is that of $setField without the value.
	unsetFieldSignature = signature{4161100, 4161101, []param{{"field", 4161102}, {"input", 4161109}}}
)

func parseGetField(p *parser, name string, spec value) *node {
	var operands []*node
	if first, _ := bsonx.First(bsonx.Nested(spec)); spec.Type == bsonx.TypeDocument && !strings.HasPrefix(first, "$") {
		operands = p.arguments(getFieldSignature, name, spec)
	} else {
		operands = []*node{p.operand(spec), p.variable("CURRENT")}
	}
	return p.apply(name, operands, func(c call) (value, error) {
		field, input := c.args[0], c.args[1]
		switch {
		case field.Type != bsonx.TypeString:
			return c.wrongType(3041704, "'field' to be a string", field)
		case input.Type == bsonx.TypeDocument:
			return bsonx.Get(input.Data, bsonx.Text(field)), nil
		case input.Type != bsonx.TypeMissing && bsonx.IsNullish(input):
			return bsonx.Null, nil
		}
		return missing, nil
	}).unfolded()
}

func parseSetField(p *parser, name string, spec value) *node {
	var field, replacement, input *node
	if name == "$setField" {
		operands := p.arguments(setFieldSignature, name, spec)
		field, replacement, input = operands[0], operands[1], operands[2]
	} else {
		operands := p.arguments(unsetFieldSignature, name, spec)
		field, replacement, input = operands[0], constant(missing), operands[1]
	}
	switch {
	case p.err != nil:
		return constant(missing)
	case field.path != "":
		return p.fail(4161108, "%s requires 'field' to be a constant, but '$%s' is a field path reference", name, field.path)
	case !field.constant:
		return p.fail(4161106, "%s requires 'field' to be a constant", name)
	case field.value.Type != bsonx.TypeString:
		return p.check(wrongType(4161107, name, "'field' to be a string", field.value))
	case strings.Contains(bsonx.Text(field.value), "\x00"):
		return p.fail(9534700, "%s: 'field' cannot contain an embedded null byte", name)
	}
	n := &node{eval: func(f frame) (value, error) {
		doc, err := input.eval(f)
		switch {
		case err != nil || bsonx.IsNullish(doc):
			return bsonx.Null, err
		case doc.Type != bsonx.TypeDocument:
			return missing, wrongType(4161105, name, "'input' to be an object", doc)
		}
		if err := f.hold(len(doc.Data)); err != nil {
			return missing, err
		}
		v, err := replacement.eval(f)
		if err != nil {
			return missing, err
		}
		return bsonx.Document(bsonx.With(doc.Data, bsonx.Text(field.value), v)), f.limit.CheckSize(len(doc.Data) + len(v.Data))
	}}
	return n.unfolded()
}

var objectToArray = taking(bsonx.TypeDocument, 40390, func(doc value) value {
	var out bsonx.Builder
	for name, v := range bsonx.Fields(doc.Data) {
		var pair bsonx.Builder
		out.Push(pair.Add("k", bsonx.String(name)).Add("v", v).Document())
	}
	return out.Array()
})

func arrayToObject(c call) (value, error) {
	if c.args[0].Type != bsonx.TypeArray {
		return c.wrongType(40386, "an array", c.args[0])
	}
	_, first := bsonx.First(c.args[0].Data)
	var fields bsonx.Builder
	for _, pair := range bsonx.Fields(c.args[0].Data) {
		read := pairFromDocument
		if first.Type == bsonx.TypeArray {
			read = pairFromArray
		} else if first.Type != bsonx.TypeDocument {
			return c.wrongType(40398, "arrays or objects as elements", first)
		}
		key, v, err := read(pair)
		if err != nil {
			return missing, err
		}
		fields.Add(key, v)
	}
	// Merging leaves one field of each name.
	return reduce(accumulate.Plain["$mergeObjects"](nil), []value{fields.Document()})
}

func pairFromArray(pair value) (string, value, error) {
	if pair.Type != bsonx.TypeArray {
		return "", missing, wrongType(40396, "$arrayToObject", "every element to be an array, like the first", pair)
	}
	parts := bsonx.Values(pair.Data)
	if len(parts) != 2 {
		return "", missing, errs.New(40397, "$arrayToObject requires arrays of size 2, found one of size %d", len(parts))
	}
	return bsonx.Text(parts[0]), parts[1], checkKey(parts[0], 40395, 4940400)
}

func pairFromDocument(pair value) (string, value, error) {
	if pair.Type != bsonx.TypeDocument {
		return "", missing, wrongType(40391, "$arrayToObject", "every element to be an object, like the first", pair)
	}
	key, v := bsonx.Get(pair.Data, "k"), bsonx.Get(pair.Data, "v")
	switch {
	case bsonx.Len(pair.Data) != 2:
		return "", missing, errs.New(40392, "$arrayToObject requires objects with exactly the keys 'k' and 'v'")
	case key.Type == bsonx.TypeMissing || v.Type == bsonx.TypeMissing:
		return "", missing, errs.New(40393, "$arrayToObject requires objects with the keys 'k' and 'v'")
	}
	return bsonx.Text(key), v, checkKey(key, 40394, 4940401)
}

func checkKey(key value, notString, hasNull mongo.Code) error {
	switch {
	case key.Type != bsonx.TypeString:
		return wrongType(notString, "$arrayToObject", "keys that are strings", key)
	case strings.Contains(bsonx.Text(key), "\x00"):
		return errs.New(hasNull, "Key field cannot contain an embedded null byte")
	}
	return nil
}
