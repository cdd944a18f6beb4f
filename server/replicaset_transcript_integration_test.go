//go:build integration

package server_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// transcript is what a client saw of a replica set, a line for each observation.
// It holds nothing that differs between two runs on real servers.
type transcript []byte

func (tr *transcript) note(what string, seen any) {
	*tr = fmt.Appendf(*tr, "%s: %v\n", what, seen)
}

// varying names the fields that hold times, hosts, counters or free text.
// A transcript keeps their places and types.
var varying = []string{
	"$clusterTime", "operationTime", "topologyVersion", "opTime", "electionId", "errmsg",
	"id", "atClusterTime", "postBatchResumeToken",
	"hosts", "setName", "primary", "me", "lastWrite", "localTime", "connectionId",
}

// steady prints a document in order, without the values of its varying fields.
func steady(doc bson.Raw) string {
	elements, err := doc.Elements()
	if err != nil {
		return err.Error()
	}
	var fields []string
	for _, e := range elements {
		fields = append(fields, e.Key()+": "+steadyValue(e.Key(), e.Value()))
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

func steadyValue(name string, v bson.RawValue) string {
	switch {
	case slices.Contains(varying, name):
		return "<" + v.Type.String() + ">"
	case v.Type == bson.TypeEmbeddedDocument:
		return steady(v.Document())
	case v.Type == bson.TypeArray:
		values, _ := v.Array().Values()
		var items []string
		for _, item := range values {
			items = append(items, steadyValue("", item))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case v.Type == bson.TypeInt32:
		return fmt.Sprint(v.Int32())
	case v.Type == bson.TypeDouble:
		return fmt.Sprintf("%#.2g", v.Double())
	}
	return v.String()
}

// failure prints the reply behind a driver's error, and the labels that the driver gave it.
func failure(err error) string {
	if e, ok := errors.AsType[mongo.CommandError](err); ok && e.Raw != nil {
		return fmt.Sprint(steady(e.Raw), " labelled ", e.Labels)
	}
	if e, ok := errors.AsType[mongo.WriteException](err); ok {
		return fmt.Sprint(steady(e.Raw), " labelled ", e.Labels)
	}
	if err != nil {
		return err.Error()
	}
	return "no error"
}

// answer prints what came of a command.
func answer(reply bson.Raw, err error) string {
	if err != nil {
		return failure(err)
	}
	return steady(reply)
}
