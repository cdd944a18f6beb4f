package restore

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// The collections of admin that hold accounts.
const (
	users = "system.users"
	roles = "system.roles"
)

// accounts holds users and roles, by their collection and then by "db.name".
type accounts map[string]map[string]account

// account has a hash for each of accountParts, so that no credential is kept.
type account struct {
	parts [len(accountParts)]uint64
	// own is set for the login that the check runs under.
	own bool
}

var accountParts = [...]string{"roles", "privileges", "authenticationRestrictions", "customData", "credentials"}

func (a accounts) add(collection string, doc bsonx.Doc) {
	var hashed account
	for i, part := range accountParts {
		// Apart from customData, the parts hold sets: their order is ignored, and an empty one counts as none.
		v, isSet := bsonx.Get(doc, part), part != "customData"
		if present(v) && (!isSet || bsonx.Nested(v) == nil || bsonx.Filled(v.Data)) {
			hashed.parts[i] = bsonx.Hasher{Number: bsonx.HashNumber, AnyArrayOrder: isSet}.Hash(v)
		}
	}
	a[collection][strings.Clone(bsonx.Text(bsonx.Get(doc, "_id")))] = hashed
}

func (a accounts) any() bool { return len(a[users])+len(a[roles]) > 0 }

// hidesAccounts reports whether a server refused to show its users and roles.
func (st *state) hidesAccounts() bool { return st.count != nil && st.accounts == nil }

func (c *checker) compareAccounts(got *state) {
	switch {
	case !c.want.accounts.any() && !c.want.hidesAccounts():
	case got.shares != nil:
		c.result.note("A cluster's users and roles are not on its shards: a check through mongos judges them.")
	case got.hidesAccounts():
		c.gaps = append(c.gaps, mayNotReadAccounts(c.result.Actual.Name))
	case got.accounts == nil:
		// A capture shows none.
	case c.want.hidesAccounts():
		c.gaps = append(c.gaps, mayNotReadAccounts(c.result.Expected.Name))
	default:
		c.judged = true
		c.compareAccountsIn(users, got.accounts, "Users", userMissing, userChanged)
		c.compareAccountsIn(roles, got.accounts, "Roles", roleMissing, roleChanged)
	}
}

func (c *checker) compareAccountsIn(collection string, got accounts, noun string, missing, changed Kind) {
	type outcome struct {
		kind     Kind
		severity finding.Severity
		what     string
	}
	samples := map[outcome]sample{}
	for name, want := range c.want.accounts[collection] {
		found, exists := got[collection][name]
		var differing []string
		for i, part := range accountParts {
			if want.parts[i] != found.parts[i] {
				differing = append(differing, part)
			}
		}
		o := outcome{changed, finding.Error, "with other " + strings.Join(differing, ", ")}
		switch {
		case !exists:
			o.kind, o.what = missing, "that are missing"
		case len(differing) == 0:
			continue
		case found.own && slices.Equal(differing, []string{"credentials"}):
			// A server needs a first user before anything can be restored to it, and this one's password works.
			o.severity = finding.Warning
		}
		s := samples[o]
		s.add(bsonx.String(name))
		samples[o] = s
	}
	for _, o := range slices.SortedFunc(maps.Keys(samples), func(a, b outcome) int {
		return cmp.Or(cmp.Compare(a.what, b.what), cmp.Compare(a.severity, b.severity))
	}) {
		c.report(Finding{Kind: o.kind, Severity: o.severity, Namespace: "admin." + collection,
			Summary: fmt.Sprintf("%s %s: %d.", noun, o.what, samples[o].documents), Values: samples[o].values(),
			Caution: "mongorestore keeps those that exist unless it is given --drop, and skips those of --dumpDbUsersAndRoles unless it is given --restoreDbUsersAndRoles."})
	}
}
