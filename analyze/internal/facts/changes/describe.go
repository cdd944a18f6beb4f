package changes

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// mayChange rules out everyday commands without a look at their names.
func mayChange(c mongo.Command) bool {
	return !c.Has(mongo.HasStatements|mongo.Queries|mongo.Housekeeping) && c.Class != mongo.ClassCursor && c.Class != mongo.ClassTransaction
}

// scope is what a command's first field names.
type scope uint8

const (
	wholeServer scope = iota
	ownNamespace
	namedNamespace
	namedUser
	namedRole
)

// plain has the commands whose deed needs no more than their first field, which takes the place of %s.
var plain = map[string]struct {
	kind  Kind
	scope scope
	deed  string
}{
	"drop":              {Drop, ownNamespace, "drops %s"},
	"dropDatabase":      {Drop, ownNamespace, "drops the database %s"},
	"renameCollection":  {Drop, namedNamespace, "renames %s"},
	"convertToCapped":   {Options, ownNamespace, "caps %s"},
	"compact":           {Upkeep, ownNamespace, "compacts %s"},
	"validate":          {Upkeep, ownNamespace, "checks all of %s"},
	"reIndex":           {Upkeep, ownNamespace, "rebuilds the indexes of %s"},
	"shardCollection":   {Upkeep, namedNamespace, "shards %s"},
	"reshardCollection": {Upkeep, namedNamespace, "reshards %s"},
	"moveChunk":         {Upkeep, namedNamespace, "moves a chunk of %s"},
	"moveRange":         {Upkeep, namedNamespace, "moves a range of %s"},
	"movePrimary":       {Upkeep, namedNamespace, "moves the database %s"},

	"planCacheSetFilter": {Index, ownNamespace, "sets an index filter on %s"},

	"createUser":               {Account, namedUser, "creates the user %s"},
	"updateUser":               {Account, namedUser, "changes the user %s"},
	"dropUser":                 {Account, namedUser, "drops the user %s"},
	"grantRolesToUser":         {Account, namedUser, "grants roles to the user %s"},
	"revokeRolesFromUser":      {Account, namedUser, "revokes roles from the user %s"},
	"updateRole":               {Account, namedRole, "changes the role %s"},
	"dropRole":                 {Account, namedRole, "drops the role %s"},
	"grantRolesToRole":         {Account, namedRole, "grants roles to the role %s"},
	"revokeRolesFromRole":      {Account, namedRole, "revokes roles from the role %s"},
	"grantPrivilegesToRole":    {Account, namedRole, "grants privileges to the role %s"},
	"revokePrivilegesFromRole": {Account, namedRole, "revokes privileges from the role %s"},
	"dropAllUsersFromDatabase": {Account, wholeServer, "drops all users of a database on %s"},
	"dropAllRolesFromDatabase": {Account, wholeServer, "drops all roles of a database on %s"},

	"fsyncUnlock":                    {Unlock, wholeServer, "unlocks %s"},
	"setClusterParameter":            {Parameter, wholeServer, "sets a cluster parameter on %s"},
	"setDefaultRWConcern":            {Parameter, wholeServer, "sets the default read or write concern on %s"},
	"setFeatureCompatibilityVersion": {Parameter, wholeServer, "sets the feature compatibility version on %s"},
	"setUserWriteBlockMode":          {Parameter, wholeServer, "blocks or allows user writes on %s"},
	"setQuerySettings":               {Parameter, wholeServer, "changes query settings on %s"},
	"configureFailPoint":             {Parameter, wholeServer, "switches a fail point on %s"},
	"rotateCertificates":             {Parameter, wholeServer, "reloads the certificates of %s"},
	"replSetStepDown":                {Membership, wholeServer, "tells %s to step down"},
	"replSetStepUp":                  {Membership, wholeServer, "tells %s to stand for election"},
	"replSetFreeze":                  {Membership, wholeServer, "keeps %s from being elected"},
	"replSetReconfig":                {Membership, wholeServer, "reconfigures the set of %s"},
	"replSetMaintenance":             {Membership, wholeServer, "switches the maintenance mode of %s"},
	"addShard":                       {Membership, wholeServer, "adds a shard through %s"},
	"removeShard":                    {Membership, wholeServer, "removes a shard through %s"},
	"shutdown":                       {Membership, wholeServer, "shuts %s down"},
	"killOp":                         {Kill, wholeServer, "kills an operation on %s"},
	"killAllSessions":                {Kill, wholeServer, "kills sessions on %s"},
	"killAllSessionsByPattern":       {Kill, wholeServer, "kills sessions on %s"},
	"dropConnections":                {Kill, wholeServer, "drops connections of %s"},
}

// describe returns nil for a command that alters nothing. Of the request's values, it gives only names.
func describe(call *history.Call) *Change {
	body, ns, server := call.Request().Body, call.Namespace(), call.Conn().Server().Name()
	_, first := bsonx.First(body)
	switch call.Command().Name {
	case "createIndexes":
		return createdIndexes(body, ns)
	case "dropIndexes":
		return indexChange(Index, "drops", bsonx.Get(body, "index"), ns)
	case "collMod":
		return modified(body, ns)
	case "create":
		if bsonx.Has(body, "validator") || bsonx.Has(body, "viewOn") || bsonx.Truthy(bsonx.Get(body, "capped")) {
			return &Change{Kind: Options, Namespace: ns, Deed: fmt.Sprintf("creates %s with %s", ns, optionNames(body))}
		}
	case "fsync":
		if bsonx.Truthy(bsonx.Get(body, "lock")) {
			return &Change{Kind: Lock, Deed: "locks " + server + " against writes"}
		}
	case "setParameter":
		return &Change{Kind: Parameter, Deed: fmt.Sprintf("sets %s on %s", optionNames(body), server)}
	case "profile":
		if level, _ := bsonx.Int(first); level >= 0 {
			return &Change{Kind: Parameter, Namespace: ns, Deed: fmt.Sprintf("sets the profiler of %s", ns)}
		}
	}
	entry, ok := plain[call.Command().Name]
	if !ok {
		return nil
	}
	change, name := &Change{Kind: entry.kind}, bounded.Clip(bsonx.Text(first))
	switch entry.scope {
	case wholeServer:
		name = server
	case ownNamespace:
		change.Namespace, name = ns, ns.String()
	case namedNamespace:
		change.Namespace = mongo.ParseNamespace(name)
	case namedUser:
		name += "@" + ns.DB
		change.User = name
	case namedRole:
		name += "@" + ns.DB
	}
	change.Deed = fmt.Sprintf(entry.deed, name)
	if call.Command().Name == "updateUser" && bsonx.Has(body, "pwd") {
		change.Deed = "changes the password of " + name
	}
	return change
}

func createdIndexes(body bsonx.Doc, ns mongo.Namespace) *Change {
	const most = 3
	var keys []string
	for _, value := range bsonx.Fields(bsonx.Nested(bsonx.Get(body, "indexes"))) {
		spec := mongo.ReadIndexSpec(bsonx.Nested(value))
		keys = append(keys, bounded.Clip(words.Key(spec.Key))+words.When(spec.Unique, " (unique)")+words.When(spec.Expires, " (TTL)"))
	}
	return &Change{Kind: Index, Namespace: ns, Deed: fmt.Sprintf(
		"builds the %s %s on %s", words.Verb(int64(len(keys)), "index", "indexes"), words.FirstFew(keys, most), ns)}
}

// indexChange words what is done to the index that a name or a key pattern stands for.
func indexChange(kind Kind, verb string, index bsonx.Value, ns mongo.Namespace) *Change {
	change, what := &Change{Kind: kind, Namespace: ns}, "indexes"
	switch name := bounded.Clip(bsonx.Text(index)); {
	case name == "*":
		what = "all indexes"
	case name != "":
		change.Index, what = name, "the index "+name
	case index.Type == bsonx.TypeDocument:
		what = "the index " + bounded.Clip(words.Key(bsonx.Nested(index)))
	}
	change.Deed = fmt.Sprintf("%s %s of %s", verb, what, ns)
	return change
}

func modified(body bsonx.Doc, ns mongo.Namespace) *Change {
	if index := bsonx.Nested(bsonx.Get(body, "index")); index != nil {
		which, verb := bsonx.Get(index, "name"), "alters"
		if which.Type == bsonx.TypeMissing {
			which = bsonx.Get(index, "keyPattern")
		}
		if hidden := bsonx.Get(index, "hidden"); bsonx.Truthy(hidden) {
			verb = "hides"
		} else if hidden.Type != bsonx.TypeMissing {
			verb = "unhides"
		}
		return indexChange(Index, verb, which, ns)
	}
	deed := fmt.Sprintf("sets %s on %s", optionNames(body), ns)
	if validator := bsonx.Nested(bsonx.Get(body, "validator")); bsonx.Len(validator) > 0 {
		deed = fmt.Sprintf("sets a validator on %s", ns)
	} else if validator != nil {
		deed = fmt.Sprintf("removes the validator of %s", ns)
	}
	return &Change{Kind: Options, Namespace: ns, Deed: deed}
}

// optionNames lists a command's own fields, after the first.
func optionNames(body bsonx.Doc) string {
	const most = 4
	var names []string
	var generic mongo.Generic
	command, _ := bsonx.First(body)
	for name, value := range bsonx.Fields(body) {
		if name != command && !strings.HasPrefix(name, "$") && !generic.Take(name, value) {
			names = append(names, bounded.Clip(name))
		}
	}
	return cmp.Or(words.FirstFew(names, most), "nothing")
}
