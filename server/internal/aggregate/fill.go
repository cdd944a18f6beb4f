package aggregate

import (
	"strconv"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

// partitionFields reads the option partitionByFields.
func partitionFields(args arguments) (paths []string) {
	for _, v := range bsonx.Fields(args.typed("partitionByFields", bsonx.TypeArray, mongo.TypeMismatch).Data) {
		if v.Type != bsonx.TypeString {
			args.fail(mongo.TypeMismatch, "requires 'partitionByFields' to hold strings")
		}
		args.check(expr.CheckPath(bsonx.Text(v)))
		paths = append(paths, bsonx.Text(v))
	}
	return paths
}

var fillMethods = map[string]string{"locf": "$locf", "linear": "$linearFill"}

// fill stands for a $setWindowFields with the methods, and an $addFields with the values.
func (c compiler) fill(spec bsonx.Value) stage {
	args := c.arguments("$fill", spec, mongo.FailedToParse, mongo.IDLUnknownField, "partitionBy", "partitionByFields", "sortBy", "output")
	args.require(mongo.IDLFailedToParse, "output")
	if outputs := args.get("output"); outputs.Type == bsonx.TypeDocument && bsonx.Len(outputs.Data) == 0 {
		args.fail(6050203, "requires at least one output")
	}
	if args.get("partitionBy").Type != bsonx.TypeString {
		args.typed("partitionBy", bsonx.TypeDocument, mongo.TypeMismatch)
	}
	var methods, values, partition, window bsonx.Builder
	for path, how := range bsonx.Fields(args.typed("output", bsonx.TypeDocument, mongo.TypeMismatch).Data) {
		field := bsonx.String("$" + path)
		switch name, v := bsonx.First(bsonx.Nested(how)); {
		case how.Type != bsonx.TypeDocument:
			args.fail(6050200, "requires each output to be an object")
		case name != "" && name != "value" && name != "method":
			args.fail(mongo.IDLUnknownField, "has an unknown field '%s'", name)
		case bsonx.Len(how.Data) != 1:
			args.fail(6050203, "requires exactly one of 'method' and 'value' for each output")
		case name == "value":
			values.Add(path, bsonx.Object("$ifNull", bsonx.Array(field, v)))
		case v.Type != bsonx.TypeString:
			args.fail(mongo.TypeMismatch, "requires 'method' to be a string")
		case fillMethods[bsonx.Text(v)] == "":
			args.fail(6050202, "requires 'method' to be either locf or linear")
		default:
			methods.Add(path, bsonx.Object(fillMethods[bsonx.Text(v)], field))
		}
	}
	for i, path := range partitionFields(args) {
		partition.Add(strconv.Itoa(i), bsonx.String("$"+path))
	}
	if window.Add("partitionBy", args.get("partitionBy")); partition.Len() > 0 {
		if window.Len() > 0 {
			args.fail(6050204, "takes at most one of 'partitionBy' and 'partitionByFields'")
		}
		window.Add("partitionBy", partition.Document())
	}
	var steps []bsonx.Value
	if methods.Len() > 0 {
		steps = append(steps, bsonx.Object("$setWindowFields", window.Add("sortBy", args.get("sortBy")).Add("output", methods.Document()).Document()))
	}
	return c.shorthand(append(steps, bsonx.Object("$addFields", values.Document()))...)
}
