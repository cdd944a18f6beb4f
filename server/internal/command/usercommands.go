package command

import (
	"crypto/rand"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/scram"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// The commands here run without the engine's lock, since deriving keys is slow
// on purpose. They change users by ordinary writes.

// authSchemaVersion is the format of user documents since MongoDB 3.0.
const authSchemaVersion = 5

var (
	updateUserFields = schema{
		{"pwd", text}, {"roles", array}, {"customData", object}, {"mechanisms", array},
		{"digestPassword", flag}, {"authenticationRestrictions", array},
	}
	rolesFields = schema{{"roles", array | required}}
)

// builtInRoles are the roles that a user can be given. They are kept and shown, but grant and deny nothing.
var builtInRoles = []string{
	"read", "readWrite", "dbAdmin", "dbOwner", "userAdmin", "enableSharding",
	"readAnyDatabase", "readWriteAnyDatabase", "dbAdminAnyDatabase", "userAdminAnyDatabase",
	"clusterAdmin", "clusterManager", "clusterMonitor", "hostManager", "backup", "restore", "root",
	"directShardOperations", "__system",
}

func (c *call) createUser() error {
	switch name := bsonx.Text(c.arg); {
	case name == "":
		return errs.New(mongo.BadValue, "User document needs 'user' field to be non-empty")
	case c.db == "$external":
		return errs.Unsupported("users of $external")
	case c.db == store.LocalDatabase:
		return errs.New(mongo.BadValue, "Cannot create users in the local database")
	case !c.fields.has("roles"):
		return rolesFields.complete(c.fields, c.name)
	case !c.fields.has("pwd"):
		return errs.New(mongo.BadValue, "Must provide a 'pwd' field for all user documents, except those with '$external' as the user's source db")
	case c.engine.users.find(c.db, name) != nil:
		return errs.New(51003, "User \"%s@%s\" already exists", name, c.db)
	default:
		details, err := c.userDetails()
		if err != nil {
			return err
		}
		return c.engine.insertUser(c.db, name, details)
	}
}

func (c *call) updateUser(u *user) error {
	details, err := c.userDetails()
	if err != nil {
		return err
	}
	if bsonx.Len(details) == 0 {
		return errs.New(mongo.BadValue, "Must specify at least one field to update in updateUser")
	}
	return c.engine.changeUser(u, "$set", details)
}

func (c *call) dropUser(u *user) error {
	_, err := c.engine.deleteUsers(begin("_id", u.field("_id")))
	return err
}

func (c *call) dropAllUsersFromDatabase() error {
	n, err := c.engine.deleteUsers(begin("db", c.DB))
	c.add("n", n)
	return err
}

func (c *call) grantRolesToUser(u *user) error { return c.changeRoles(u, "$addToSet", "$each") }

func (c *call) revokeRolesFromUser(u *user) error { return c.changeRoles(u, "$pull", "$in") }

func (c *call) changeRoles(u *user, operator, modifier string) error {
	roles, err := c.roles()
	if err != nil {
		return err
	}
	return c.engine.changeUser(u, operator, begin("roles", begin(modifier, roles).Document()).Doc())
}

func (c *call) namedUser() (*user, error) {
	if u := c.engine.users.find(c.db, bsonx.Text(c.arg)); u != nil {
		return u, nil
	}
	return nil, errs.New(mongo.UserNotFound, "User %s@%s not found", bsonx.Text(c.arg), c.db)
}

// userDetails returns the fields of a user document that the command sets.
func (c *call) userDetails() (bsonx.Doc, error) {
	var details bsonx.Builder
	if bsonx.Len(c.fields.doc("authenticationRestrictions")) > 0 {
		return nil, errs.Unsupported("authenticationRestrictions")
	}
	if c.fields.has("pwd") {
		credentials, err := c.credentials()
		if err != nil {
			return nil, err
		}
		details.Add("credentials", bsonx.Document(credentials))
	} else if c.fields.has("mechanisms") {
		return nil, errs.Unsupported("mechanisms without pwd")
	}
	details.Add("customData", c.fields.get("customData"))
	if c.fields.has("roles") {
		roles, err := c.roles()
		if err != nil {
			return nil, err
		}
		details.Add("roles", roles)
	}
	return details.Doc(), nil
}

func (c *call) credentials() (bsonx.Doc, error) {
	mechanisms := scram.Mechanisms
	if c.fields.has("mechanisms") {
		mechanisms = slices.Compact(slices.Sorted(slices.Values(bsonx.Texts(c.fields.doc("mechanisms")))))
	}
	switch {
	case len(mechanisms) == 0:
		return nil, errs.New(mongo.BadValue, "mechanisms field must not be empty")
	case c.fields.has("digestPassword") && !c.fields.bool("digestPassword"):
		return scram.DeriveFromDigest(c.fields.text("pwd"), mechanisms)
	}
	return scram.Derive(bsonx.Text(c.arg), c.fields.text("pwd"), mechanisms)
}

// roles returns the command's roles, each as {role, db}.
func (c *call) roles() (bsonx.Value, error) {
	var roles bsonx.Builder
	for _, given := range bsonx.Fields(c.fields.doc("roles")) {
		name, db := c.qualified(given, "role")
		if !slices.Contains(builtInRoles, name) {
			return bsonx.Value{}, errs.New(mongo.RoleNotFound, "Could not find role: %s@%s", name, db)
		}
		roles.Push(role(name, db))
	}
	return roles.Array(), nil
}

// qualified reads a user or a role, given by its name or as {key: name, db}.
func (c *call) qualified(v bsonx.Value, key string) (name, db string) {
	if doc := bsonx.Nested(v); doc != nil {
		return bsonx.Text(bsonx.Get(doc, key)), bsonx.Text(bsonx.Get(doc, "db"))
	}
	return bsonx.Text(v), c.db
}

func role(name, db string) bsonx.Value {
	return begin("role", bsonx.String(name)).Add("db", bsonx.String(db)).Document()
}

// SetUser creates a user of the admin database, or replaces its credentials.
func (e *Engine) SetUser(name string, credentials bsonx.Doc) error {
	details := begin("credentials", bsonx.Document(credentials))
	if u := e.users.find("admin", name); u != nil {
		return e.changeUser(u, "$set", details.Doc())
	}
	return e.insertUser("admin", name, details.Add("roles", bsonx.Array(role("root", "admin"))).Doc())
}

func (e *Engine) insertUser(db, name string, details bsonx.Doc) error {
	var id [16]byte
	rand.Read(id[:])
	return e.putUser(begin("_id", bsonx.String(db+"."+name)).
		Add("userId", uuidValue(id)).
		Add("user", bsonx.String(name)).Add("db", bsonx.String(db)).AddAll(details).Doc())
}

// putUser stores a whole user document, and the note of its format without
// which mongorestore refuses a dump's users.
func (e *Engine) putUser(doc bsonx.Doc) error {
	format := begin("_id", bsonx.String("authSchema")).Add("currentVersion", bsonx.Int32(authSchemaVersion)).Doc()
	if err := e.updateAdmin("system.version", bsonx.Get(format, "_id"), format, true); err != nil {
		return err
	}
	return e.updateAdmin(usersNamespace.Collection, bsonx.Get(doc, "_id"), doc, true)
}

func (e *Engine) changeUser(u *user, operator string, operand bsonx.Doc) error {
	return e.updateAdmin(usersNamespace.Collection, u.field("_id"), begin(operator, bsonx.Document(operand)).Doc(), false)
}

func (e *Engine) updateAdmin(coll string, id bsonx.Value, update bsonx.Doc, upsert bool) error {
	statement := begin("q", begin("_id", id).Document()).Add("u", bsonx.Document(update)).Add("upsert", bsonx.Bool(upsert))
	_, err := e.Do("admin", begin("update", bsonx.String(coll)).Add("updates", bsonx.Array(statement.Document())))
	return err
}

// deleteUsers returns how many users matched the filter.
func (e *Engine) deleteUsers(filter *bsonx.Builder) (bsonx.Value, error) {
	statement := begin("q", filter.Document()).Add("limit", bsonx.Int32(0))
	reply, err := e.Do("admin", begin("delete", bsonx.String(usersNamespace.Collection)).Add("deletes", bsonx.Array(statement.Document())))
	return bsonx.Get(reply, "n"), err
}
