package restore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// describe reads a member's metadata, which costs it next to nothing.
func (n *node) describe(ctx context.Context, st *state, chosen scope, as role, options Options) error {
	// Metadata gets a fair time even where documents are given very little.
	ctx, cancel := context.WithTimeout(ctx, max(options.Timeout, time.Minute))
	defer cancel()
	st.collections, st.hidden, st.untyped = map[string]*collection{}, map[string]bool{}, n.hello.PoppyDB
	n.limit, st.survey, st.count = options.Timeout, n.scan, n.count
	// mongos has no monitor, and a managed service may refuse the question.
	parameters, _ := n.run(ctx, "admin", bson.D{{Key: "getParameter", Value: 1}, {Key: "ttlMonitorEnabled", Value: 1}})
	if on, known := bsonx.Get(parameters, "ttlMonitorEnabled").BooleanOK(); known {
		st.member.TTLMonitor = &on
	}
	databases, err := n.databases(ctx, st, chosen)
	if err != nil {
		return fmt.Errorf("listing databases: %w", err)
	}
	for _, db := range databases {
		if !chosen.database(db) {
			continue
		}
		if err := st.hide(&collection{db: db}, n.describeDatabase(ctx, st, db, chosen)); err != nil {
			return fmt.Errorf("reading the metadata of %s: %w", db, err)
		}
	}
	for _, c := range st.collections {
		if options.maps == nil || c.view() || c.bare {
			continue
		}
		if err := st.hide(c, n.sample(ctx, c, options.maps)); err != nil {
			return fmt.Errorf("reading the first documents of %s: %w", c.namespace(), err)
		}
	}
	if as == auditedRole {
		return nil
	}
	st.accounts, err = n.accounts(ctx, chosen)
	if err != nil && !refused(err) {
		return fmt.Errorf("reading the users and roles: %w", err)
	}
	return nil
}

// hide takes in an error that is for want of a privilege, and returns any other. A collection without a name stands for its database.
func (st *state) hide(c *collection, err error) error {
	if !unauthorized(err) {
		return err
	}
	st.hidden[c.namespace()], st.gaps = true, append(st.gaps, mayNotRead(c, err))
	return nil
}

func (n *node) databases(ctx context.Context, st *state, chosen scope) ([]string, error) {
	if chosen.databases != nil {
		return slices.Sorted(maps.Keys(chosen.databases)), nil
	}
	// Unless it is told not to, a server silently leaves out what the login may not read.
	command := bson.D{{Key: "listDatabases", Value: 1}, {Key: "nameOnly", Value: true}, {Key: "authorizedDatabases", Value: false}}
	reply, err := n.run(ctx, "admin", command)
	if unauthorized(err) {
		st.gaps = append(st.gaps, gap{"not authorised to list the databases of %s: grant the role readAnyDatabase, or name them with --ns", n.address})
		reply, err = n.run(ctx, "admin", command[:2])
	}
	var names []string
	for _, entry := range bsonx.Fields(bsonx.Nested(bsonx.Get(reply, "databases"))) {
		names = append(names, bsonx.Text(bsonx.Get(bsonx.Nested(entry), "name")))
	}
	return names, st.hide(&collection{db: "admin"}, err)
}

func (n *node) describeDatabase(ctx context.Context, st *state, db string, chosen scope) error {
	listed, err := n.all(ctx, db, bson.M{"listCollections": 1})
	if err != nil {
		return err
	}
	names := map[string]bool{}
	for _, entry := range listed {
		names[bsonx.Text(bsonx.Get(entry, "name"))] = true
	}
	for _, entry := range listed {
		c := &collection{db: db, name: bsonx.Text(bsonx.Get(entry, "name")), options: bsonx.Nested(bsonx.Get(entry, "options")), allIndexes: true}
		if series, ok := strings.CutPrefix(c.name, mongo.BucketsPrefix); ok && st.shares != nil && !names[series] {
			c.name, c.bare, c.options = series, true, bsonx.Without(c.options, "validator", "clusteredIndex")
		}
		if !chosen.collection(db, c.name) {
			continue
		}
		var err error
		if !c.view() {
			err = n.describeCollection(ctx, st, c)
		}
		if err == nil {
			st.collections[c.namespace()] = c
		}
		if err := st.hide(c, err); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) describeCollection(ctx context.Context, st *state, c *collection) error {
	specs, err := n.all(ctx, c.db, bson.M{"listIndexes": c.name})
	if err != nil {
		return err
	}
	// A server has no estimate of a time series' measurements.
	c.indexes = secondaryIndexes(specs)
	if !c.timeSeries() {
		reply, err := n.run(ctx, c.db, bson.M{"count": c.name})
		if err != nil {
			return err
		}
		estimate, _ := bsonx.Int(bsonx.Get(reply, "n"))
		c.documents = &estimate
	}
	if n.hello.PoppyDB || len(c.indexes) == 0 && !n.router() {
		return nil
	}
	// listIndexes shows an unfinished index like any other, and through mongos asks only one shard.
	stats, err := n.all(ctx, c.db, aggregate(c, bson.M{"$collStats": bson.M{"storageStats": bson.M{}}}, bson.M{"$project": bson.M{"storageStats.indexBuilds": 1}}))
	if refused(err) && !unauthorized(err) {
		st.gaps = append(st.gaps, gap{"the server would not say whether the indexes of %s are finished: it refuses $collStats", c.namespace()})
		return nil
	}
	for _, shard := range stats {
		for _, name := range bsonx.Texts(bsonx.Nested(bsonx.Path(shard, "storageStats.indexBuilds"))) {
			if !slices.Contains(c.building, name) {
				c.building = append(c.building, name)
			}
		}
	}
	if len(stats) > 1 {
		return n.describeShards(ctx, st, c)
	}
	return err
}

// accounts reads the users and roles that are in scope.
func (n *node) accounts(ctx context.Context, chosen scope) (accounts, error) {
	all := accounts{}
	for _, name := range []string{users, roles} {
		if !chosen.accounts("admin", name) {
			continue
		}
		all[name] = map[string]account{}
		err := n.each(ctx, "admin", bson.M{"find": name}, func(doc bsonx.Doc) error {
			all.add(name, doc)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	status, _ := n.run(ctx, "admin", bson.M{"connectionStatus": 1})
	login := bsonx.Nested(bsonx.Path(status, "authInfo.authenticatedUsers.0"))
	name := bsonx.Text(bsonx.Get(login, "db")) + "." + bsonx.Text(bsonx.Get(login, "user"))
	if own, ok := all[users][name]; ok {
		own.own = true
		all[users][name] = own
	}
	return all, nil
}
