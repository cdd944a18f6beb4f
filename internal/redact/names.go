package redact

import (
	"regexp"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// name returns what stands for the name of a user, a role, a replica set or the like.
func (r *Redactor) name(name string) string {
	if !r.hidesNames() || name == "" {
		return name
	}
	return r.key.word(name)
}

func (r *Redactor) database(name string) string {
	if mongo.ReservedDatabase(name) || name == "$external" {
		return name
	}
	return r.name(name)
}

var fixedCollections = setOf(`$cmd $cmd.aggregate $cmd.bulkWrite $cmd.listCollections oplog.rs system.indexes system.js system.keys
	system.namespaces system.profile system.roles system.sessions system.users system.version system.views`)

func (r *Redactor) collection(name string) string {
	if fixedCollections[name] {
		return name
	}
	for _, prefix := range []string{mongo.BucketsPrefix, "system.", "$cmd.listIndexes.", "$cmd."} {
		if rest, has := strings.CutPrefix(name, prefix); has {
			return prefix + r.name(rest)
		}
	}
	return r.name(name)
}

func (r *Redactor) namespace(name string) string {
	db, collection, dotted := strings.Cut(name, ".")
	if !dotted {
		return r.database(db)
	}
	return r.database(db) + "." + r.collection(collection)
}

// qualifiedUser reads "database.user".
func (r *Redactor) qualifiedUser(name string) string {
	if db, user, dotted := strings.Cut(name, "."); dotted {
		return r.database(db) + "." + r.name(user)
	}
	return r.name(name)
}

// products are the drivers, their variants and the tools whose names say nothing of who uses them.
var products = setOf(`PyMongo c async Motor nodejs Mongoose mongo-go-driver mongo-java-driver sync legacy reactive-streams kotlin
	scala spring-boot spring-data mongo-csharp-driver mongo-ruby-driver mongo-rust-driver mongoc mongocxx ext-mongodb:PHP PHPLIB
	mgo Morphium PooledDriver SingleMongoConnectDriver mongosh mongodump mongorestore mongoimport mongoexport mongostat mongotop OplogFetcher`)

var (
	productPart = regexp.MustCompile(`[^|/]+`)
	version     = regexp.MustCompile(`^v?\d{1,3}(\.\d{1,3}){1,3}$`)
)

// product returns what stands for the name of a driver or an application, of which libraries add their own parts.
func (r *Redactor) product(name string) string {
	const internal = "NetworkInterface"
	if rest, has := strings.CutPrefix(name, internal); has {
		return internal + r.name(rest)
	}
	return productPart.ReplaceAllStringFunc(name, func(part string) string {
		if products[part] || part == "MongoDB Internal Client" || part == "MongoDB Shell" {
			return part
		}
		return r.name(part)
	})
}

// release keeps the numbers of versions, such as "6.3.0|8.1.2".
func (r *Redactor) release(text string) string {
	return productPart.ReplaceAllStringFunc(text, func(part string) string {
		if version.MatchString(part) {
			return part
		}
		return r.key.text(part)
	})
}
