package command

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/aggregate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/geo"
	"github.com/mongosleuth/mongosleuth/server/internal/plan"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// geoOptions gives the options of 2d and 2dsphere indexes the types that they are listed with, and takes them from other indexes.
func geoOptions(f fields) fields {
	flat, spherical := hasKind(f.doc("key"), "2d"), hasKind(f.doc("key"), "2dsphere") || hasKind(f.doc("key"), "2dsphere_bucket")
	if spherical && !f.has("2dsphereIndexVersion") {
		f = f.with("2dsphereIndexVersion", bsonx.Int32(3))
	}
	for _, name := range []string{"bits", "min", "max", "bucketSize", "2dsphereIndexVersion", "coarsestIndexedLevel", "finestIndexedLevel"} {
		v := f.get(name)
		number, _ := bsonx.Float(v)
		_, whole := bsonx.ExactInt(v)
		switch ofPlane := slices.Contains([]string{"bits", "min", "max"}, name); {
		case !present(v):
			continue
		case name == "bucketSize", flat && ofPlane && name != "bits":
			v = bsonx.Double(number)
		case ofPlane && !flat, !ofPlane && !spherical:
			v = bsonx.Value{}
		case whole || ofPlane:
			v = bsonx.Integer(bsonx.Clamp(v))
		}
		f = f.with(name, v)
	}
	return f
}

// checkGeoVersion refuses to clients the version of later releases, whose dumps and captures are taken in process.
func (c *call) checkGeoVersion(index *store.Index) error {
	if c.Conn != nil && bsonx.Clamp(bsonx.Get(index.Spec, "2dsphereIndexVersion")) == geo.NewerVersion {
		return geo.ErrVersion
	}
	return nil
}

// nearFilter returns the filter that a $geoNear stands for on a collection, which may be nil.
func nearFilter(ns mongo.Namespace, coll *store.Collection, near *aggregate.Near) (_ bsonx.Doc, err error) {
	path := near.Key
	switch {
	case coll == nil:
		err = errs.New(mongo.NamespaceNotFound, "$geoNear requires a geo index to run, but %s does not exist", ns)
	case coll.TimeField == "" && path == "":
		path, err = plan.NearPath(coll.Candidates())
	case coll.TimeField == "":
	case path == "":
		err = errs.New(5892921, "Must specify 'key' option for $geoNear on a time-series collection")
	case near.Filters:
		err = errs.New(1938439, "Must not specify 'query' for $geoNear on a time-series collection; use $match instead")
	case near.Locates:
		err = errs.New(5860208, "$geoNear 'includeLocs' is not supported on time-series metrics")
	}
	if err != nil {
		return nil, err
	}
	return near.Filter(path)
}
