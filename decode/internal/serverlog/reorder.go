package serverlog

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// nameFirst puts a command's name back in first place, which is all that marks it. Programs that rewrite JSON sort or shuffle keys.
func nameFirst(command gjson.Result, collection string) gjson.Result {
	var members []string
	name, best := 0, -1
	for key, value := range command.ForEach {
		if likelihood := nameLikelihood(key.Str, value, collection); likelihood > best {
			name, best = len(members), likelihood
		}
		members = append(members, key.Raw+":"+value.Raw)
	}
	if name == 0 || !command.IsObject() {
		return command
	}
	first := members[name]
	copy(members[1:], members[:name])
	members[0] = first
	return gjson.Parse("{" + strings.Join(members, ",") + "}")
}

// nameLikelihood ranks a field as the name of its command. Some options are named like commands, as findAndModify's update is.
func nameLikelihood(key string, value gjson.Result, collection string) (rank int) {
	if key == "$truncated" {
		return 100
	}
	if strings.HasPrefix(key, "$") || new(mongo.Generic).Take(key, bsonx.Value{}) {
		return 0
	}
	command := mongo.Lookup(key)
	known := command.Known() || command.Class != mongo.ClassUnknown
	for _, sign := range []struct {
		weight int
		holds  bool
	}{
		{8, known},
		{4, value.Type == gjson.String && value.Str == collection},
		{2, known && (value.Type == gjson.String || value.Type == gjson.Number)},
		{1, command.Has(mongo.OnCollection | mongo.Greets)}, // a hello between members has a field hostInfo
	} {
		if sign.holds {
			rank += sign.weight
		}
	}
	return rank + 1
}
