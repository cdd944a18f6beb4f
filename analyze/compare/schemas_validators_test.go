package compare_test

import "testing"

func validated(options string) []string {
	return []string{`{create: "users", ` + options + `}`, read, dropAll}
}

func property(schema string) string {
	return `validator: {$jsonSchema: {bsonType: "object", properties: {age: {` + schema + `}}}}`
}

func TestValidators(t *testing.T) {
	const the, both = "shop.users: the validator ", `validator: {$jsonSchema: {required: ["a", "b"]}}`
	for name, c := range map[string]struct{ before, after, want string }{
		"other words":                {property(`minimum: 1, description: "a"`), property(`description: "b", minimum: 1.0`), ""},
		"other spelling":             {both, `validator: {$and: [{b: {$exists: true}}, {a: {$exists: true}}]}`, ""},
		"new":                        {`capped: false`, both, "appeared"},
		"more":                       {property(`maxLength: 9, bsonType: "number"`), property(`maxLength: 8, bsonType: "int", minimum: 1`), "better"},
		"gone":                       {both, `capped: false`, "shop.users lost its validator, which had 2 constraints."},
		"was off":                    {both + `, validationLevel: "off"`, `capped: false`, "vanished"},
		"level":                      {both, both + `, validationLevel: "moderate"`, the + "had the level strict, and now has moderate."},
		"action":                     {both, both + `, validationAction: "warn"`, the + "had the action error, and now has warn."},
		"optional":                   {both, `validator: {$jsonSchema: {required: ["a"]}}`, the + "required b, and no longer does."},
		"unchecked":                  {property(`minimum: 1, maximum: 9`), property(`minimum: 1`), the + "checked maximum of age, and no longer does."},
		"more types":                 {property(`bsonType: "int"`), property(`bsonType: ["int", "null"]`), the + "allows more by bsonType of age than it did."},
		"more values":                {property(`enum: [1]`), property(`enum: [1, 2]`), the + "allows more by enum of age than it did."},
		"higher bound, fewer values": {property(`minimum: 5, enum: [5, 6, 7]`), property(`minimum: 6, enum: [7, 6]`), "better"},
		"lower bound":                {property(`minimum: 5`), property(`minimum: 4.5`), the + "allows more by minimum of age than it did."},
		"other values":               {property(`enum: [1, 2]`), property(`enum: [3]`), the + "allows more by enum of age than it did."},
		"shorter":                    {property(`items: {minLength: 3}`), property(`items: {minLength: 2}`), the + "allows more by minLength of age.$[] than it did."},
		"opened":                     {property(`additionalProperties: false`), property(`additionalProperties: true, minimum: 1`), the + "checked additionalProperties of age, and no longer does."},
		"pattern":                    {property(`pattern: "^a"`), property(`pattern: "^b"`), the + "changed pattern of age, which may now allow more."},
		"expression":                 {`validator: {$expr: {$lt: ["$a", "$b"]}}`, `validator: {$expr: {$lt: ["$b", "$a"]}}`, the + "changed $expr, which may now allow more."},
	} {
		t.Run(name, func(t *testing.T) { expectChanges(t, validated(c.before), validated(c.after), c.want) })
	}
}

func TestWhatARunShowsOfItsValidators(t *testing.T) {
	type steps = []string
	const (
		gone    = "shop.users lost its validator, which had 1 constraint"
		set     = `{collMod: "users", validator: {email: {$exists: false}}}`
		listing = `{listCollections: 1}`
		old     = demanded + "; " + work
	)
	for name, c := range map[string]struct {
		before, after steps
		want          string
	}{
		"not created":     {steps{demanded, work}, steps{work}, gone + ": the later run does not set it."},
		"set later":       {steps{demanded, work}, steps{work, set}, ""},
		"no longer set":   {steps{dropAll, work, set}, steps{dropAll, work}, gone + "."},
		"at each start":   {steps{old, recording, demanded, work}, steps{old, recording, work}, gone + ": the later run does not set it."},
		"listed":          {steps{old, midStream, listing, read}, steps{work, midStream, listing, read}, gone + "."},
		"names only":      {steps{demanded, work}, steps{old, midStream, `{listCollections: 1, nameOnly: true}`, read}, "?"},
		"removed":         {steps{demanded, work}, steps{old, midStream, `{collMod: "users", validator: {}}`}, gone + "."},
		"turned off":      {steps{demanded, work}, steps{old, midStream, `{collMod: "users", validationLevel: "off"}`}, "shop.users: the validator had the level strict, and now has off."},
		"served":          {steps{old, serving, read}, steps{work, serving, read}, gone + "."},
		"off in one test": {steps{demanded, work}, steps{demanded, work, drop, demanded, `{collMod: "users", validationLevel: "off"}`, work}, ""},
	} {
		t.Run(name, func(t *testing.T) { expectChanges(t, c.before, c.after, c.want) })
	}
}
