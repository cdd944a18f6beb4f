package match

import (
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// selectors are the operators that hand on one of their operands as it is, with its stored type.
var selectors = strings.Fields(`$first $last $min $max $push $addToSet $arrayElemAt $slice $ifNull $mergeObjects $concatArrays $elemMatch`)

// traceNumbers notes the fields whose numbers a stage computes.
func (p *promise) traceNumbers(stage string, argument bsonx.Value) {
	get := func(name string) bsonx.Value { return bsonx.Get(bsonx.Nested(argument), name) }
	switch stage {
	case "$project", "$addFields", "$set", "$group":
		p.computes(argument)
	case "$setWindowFields", "$fill":
		p.computes(get("output"))
	case "$bucket", "$bucketAuto":
		p.computes(get("output"))
		p.markMade("_id", "count")
	case "$sortByCount":
		p.computes(bsonx.Object("_id", argument))
		p.markMade("count")
	case "$count":
		p.markMade(bsonx.Text(argument))
	case "$unwind", "$graphLookup", "$geoNear", "$densify":
		for _, option := range []string{"includeArrayIndex", "depthField", "distanceField", "field"} {
			p.markMade(bsonx.Text(get(option)))
		}
	case "$replaceRoot":
		p.anyNumberType = p.computes(get("newRoot")) || p.anyNumberType
	case "$replaceWith", "$documents":
		p.anyNumberType = p.computes(argument) || p.anyNumberType
	}
}

// computes reports whether an expression's value is computed, and not a stored one. It notes the computed fields of the documents that it spells out.
func (p *promise) computes(expression bsonx.Value) (computed bool) {
	if path, isPath := strings.CutPrefix(bsonx.Text(expression), "$"); isPath {
		parts := strings.Split(path, ".")
		variable := strings.HasPrefix(path, "$") && parts[0] != "$ROOT" && parts[0] != "$CURRENT"
		return variable || slices.ContainsFunc(parts, func(part string) bool { return p.made[part] })
	}
	for name, operand := range bsonx.Fields(bsonx.Nested(expression)) {
		switch {
		case strings.HasPrefix(name, "$") && !slices.Contains(selectors, name):
			computed = true
		case strings.HasPrefix(name, "$") || expression.Type == bsonx.TypeArray:
			computed = p.computes(operand) || computed
		case p.computes(operand):
			p.markMade(name)
		}
	}
	return computed
}

func (p *promise) markMade(paths ...string) {
	if p.made == nil {
		p.made = map[string]bool{}
	}
	for _, path := range paths {
		p.made[lastName(path)] = true
	}
}
