package command

import (
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

var usersInfoFields = schema{
	{"showCredentials", flag}, {"showCustomData", flag}, {"showPrivileges", flag},
	{"showAuthenticationRestrictions", flag}, {"filter", object},
}

func (c *call) usersInfo() error {
	if bsonx.Len(c.fields.doc("filter")) > 0 {
		return errs.Unsupported("the filter of usersInfo")
	}
	var found []*user
	if coll := c.catalog().Collection(usersNamespace); coll != nil {
		for _, doc := range coll.Documents() {
			if u := newUser(doc); c.asksFor(c.arg, u) {
				found = append(found, u)
			}
		}
	}
	slices.SortFunc(found, func(a, b *user) int { return strings.Compare(a.id, b.id) })
	var list bsonx.Builder
	for _, u := range found {
		var info bsonx.Builder
		for name, value := range bsonx.Fields(u.doc) {
			secret := name == "credentials" && !c.fields.bool("showCredentials")
			unwanted := name == "customData" && c.fields.has("showCustomData") && !c.fields.bool("showCustomData")
			if !secret && !unwanted {
				info.Add(name, value)
			}
		}
		list.Push(info.Add("mechanisms", u.mechanisms()).Document())
	}
	c.add("users", list.Array())
	return nil
}

// asksFor reports whether the argument of usersInfo selects u.
func (c *call) asksFor(arg bsonx.Value, u *user) bool {
	switch {
	case bsonx.IsNumber(arg):
		return bsonx.Text(u.field("db")) == c.db
	case arg.Type == bsonx.TypeArray:
		return slices.ContainsFunc(bsonx.Values(arg.Data), func(one bsonx.Value) bool { return c.asksFor(one, u) })
	case bsonx.Truthy(bsonx.Get(bsonx.Nested(arg), "forAllDBs")):
		return true
	}
	name, db := c.qualified(arg, "user")
	return u.id == db+"."+name
}

// rolesInfo lists the roles that users have defined, of which there are none.
func (c *call) rolesInfo() error {
	if !bsonx.IsNumber(c.arg) || c.fields.bool("showBuiltinRoles") {
		return errs.Unsupported("describing built-in roles")
	}
	c.add("roles", bsonx.Array())
	return nil
}

// mergeUsers is how mongorestore restores users: it loads them into a
// temporary collection and has them taken from there.
func (c *call) mergeUsers() error {
	catalog, only := c.engine.Snapshot(), c.fields.text("db")
	temporary := func(field string) *store.Collection {
		return catalog.Collection(mongo.ParseNamespace(c.fields.text(field)))
	}
	if roles := temporary("tempRolesCollection"); roles != nil && roles.Len() > 0 {
		return errs.Unsupported("user-defined roles")
	}
	incoming := temporary("tempUsersCollection")
	if incoming == nil {
		return nil
	}
	var restored bsonx.Builder
	for _, doc := range incoming.Documents() {
		u := newUser(doc)
		if only != "" && bsonx.Text(u.field("db")) != only {
			continue
		}
		restored.Push(u.field("_id"))
		if existing, _ := c.engine.users.get(u.id); existing == nil || c.fields.bool("drop") {
			if err := c.engine.putUser(doc); err != nil {
				return err
			}
		}
	}
	if !c.fields.bool("drop") {
		return nil
	}
	others := begin("_id", begin("$nin", restored.Array()).Document())
	if only != "" {
		others.Add("db", bsonx.String(only))
	}
	_, err := c.engine.deleteUsers(others)
	return err
}
