package command

import (
	"cmp"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

var renameFields = schema{{"to", text | required}, {"dropTarget", flag}, {"stayTemp", flag}}

func (c *call) renameCollection() error {
	if err := text.check(c.name, c.name, c.arg); err != nil {
		return err
	}
	from, fromErr := c.fullNamespace(bsonx.Text(c.arg))
	to, toErr := c.fullNamespace(c.fields.text("to"))
	if err := cmp.Or(fromErr, toErr); err != nil {
		return err
	}
	for _, ns := range []mongo.Namespace{from, to} {
		if err := checkWritable(ns); err != nil {
			return errs.New(mongo.IllegalOperation, "cannot rename: %v", err)
		}
	}
	switch source, taken := c.collection(from), c.collection(to); {
	case from == to:
		return errs.New(mongo.IllegalOperation, "Can't rename a collection to itself")
	case source == nil:
		return errs.New(mongo.NamespaceNotFound, "Source collection %s does not exist", from)
	case (from.DB == store.LocalDatabase) != (to.DB == store.LocalDatabase) && !c.standalone():
		return errs.New(mongo.IllegalOperation, "Cannot rename collections between a replicated and an unreplicated database")
	case !source.HasIDIndex():
		return errs.New(mongo.CommandNotSupportedOnView, "cannot rename view or time-series collection: %s", from)
	case taken != nil && (taken.IsView() || !c.fields.bool("dropTarget")):
		return errs.New(mongo.NamespaceExists, "target namespace exists")
	}
	if err := c.checkDatabaseCase(to.DB); err != nil {
		return err
	}
	return c.txn.Rename(c.collection(from), to.Clone())
}
