package collation

import (
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// icuVersion is the version that MongoDB writes into a collation.
const icuVersion = "57.1"

// locales are those that MongoDB accepts.
var locales = strings.Fields(`af am ar as az be bg bn bo bs bs_Cyrl ca chr cs cy da de de_AT dsb dz ee el
	en en_US en_US_POSIX eo es et fa fa_AF fi fil fo fr fr_CA ga gl gu ha haw he hi hr hsb hu hy id ig is it
	ja ka kk kl km kn ko kok ky lb lkt ln lo lt lv mk ml mn mr ms mt my nb ne nl nn om or pa pl ps pt ro ru
	se si sk sl smn sq sr sr_Latn sv sw ta te th to tr ug uk ur vi wae yi yo zh zh_Hant zu`)

// options is a collation document with its defaults filled in.
type options struct {
	locale, caseFirst, alternate, maxVariable, version   string
	strength                                             int32
	caseLevel, numericOrdering, normalization, backwards bool
}

func parseOptions(spec bsonx.Doc) (options, error) {
	locale := bsonx.Get(spec, "locale")
	o := options{
		caseFirst: "off", alternate: "non-ignorable", maxVariable: "punct", version: icuVersion,
		strength: 3, backwards: bsonx.Text(locale) == "fr_CA",
	}
	for name, v := range bsonx.Fields(spec) {
		if err := o.set(name, v); err != nil {
			return o, err
		}
	}
	if bsonx.IsNullish(locale) {
		return o, errs.New(mongo.IDLFailedToParse, "BSON field 'collation.locale' is missing but a required field")
	}
	return o, nil
}

func (o *options) set(name string, v bsonx.Value) error {
	switch name {
	case "locale":
		return setText(&o.locale, name, v)
	case "version":
		return setText(&o.version, name, v)
	case "caseFirst":
		return setText(&o.caseFirst, name, v, "upper", "lower", "off")
	case "alternate":
		return setText(&o.alternate, name, v, "non-ignorable", "shifted")
	case "maxVariable":
		return setText(&o.maxVariable, name, v, "punct", "space")
	case "caseLevel":
		return setFlag(&o.caseLevel, name, v)
	case "numericOrdering":
		return setFlag(&o.numericOrdering, name, v)
	case "normalization":
		return setFlag(&o.normalization, name, v)
	case "backwards":
		return setFlag(&o.backwards, name, v)
	case "strength":
		return o.setStrength(v)
	}
	return errs.New(mongo.IDLUnknownField, "BSON field 'collation.%s' is an unknown field.", name)
}

func (o *options) setStrength(v bsonx.Value) error {
	if !bsonx.IsNumber(v) {
		return nullOrMismatch("strength", v)
	}
	strength, _ := bsonx.Int(v)
	if strength < 1 || strength > 5 {
		return errs.New(mongo.BadValue, "BSON field 'collation.strength' must be from 1 to 5")
	}
	o.strength = int32(strength)
	return nil
}

func setText(field *string, name string, v bsonx.Value, allowed ...string) error {
	if v.Type != bsonx.TypeString {
		return nullOrMismatch(name, v)
	}
	if *field = strings.Clone(bsonx.Text(v)); allowed != nil && !slices.Contains(allowed, *field) {
		return errs.New(mongo.BadValue, "Enumeration value '%s' for field 'collation.%s' is not a valid value.", *field, name)
	}
	return nil
}

func setFlag(field *bool, name string, v bsonx.Value) error {
	if v.Type != bsonx.TypeBool {
		return nullOrMismatch(name, v)
	}
	*field = v.Boolean()
	return nil
}

// nullOrMismatch judges a value of the wrong type. A null leaves the default.
func nullOrMismatch(name string, v bsonx.Value) error {
	if bsonx.IsNullish(v) {
		return nil
	}
	return errs.New(mongo.TypeMismatch, "BSON field 'collation.%s' is the wrong type '%s'", name, bsonx.TypeName(v.Type))
}

func (o *options) check() error {
	base, _, _ := strings.Cut(o.locale, "@collation=")
	switch {
	case !slices.Contains(locales, base):
		return errs.New(mongo.BadValue, "Field 'locale' is invalid in: { locale: %q }", o.locale)
	case o.version != icuVersion:
		return errs.New(mongo.IncompatibleCollationVersion,
			"Requested collation version %s but the only available collator version was %s", o.version, icuVersion)
	case o.caseFirst != "off" && !o.caseLevel && o.strength <= 2:
		return errs.New(mongo.BadValue, "'caseFirst' is invalid unless 'caseLevel' is on or 'strength' is greater than 2")
	case o.backwards && o.strength == 1:
		return errs.New(mongo.BadValue, "'backwards' is invalid with 'strength' of 1")
	}
	return nil
}

// Spec returns a collation with every option spelled out, or nil for the simple one.
func Spec(c bsonx.Collator) bsonx.Doc {
	o, ok := c.(*collator)
	if !ok {
		return nil
	}
	return new(bsonx.Builder).
		Add("locale", bsonx.String(o.locale)).
		Add("caseLevel", bsonx.Bool(o.caseLevel)).
		Add("caseFirst", bsonx.String(o.caseFirst)).
		Add("strength", bsonx.Int32(o.strength)).
		Add("numericOrdering", bsonx.Bool(o.numericOrdering)).
		Add("alternate", bsonx.String(o.alternate)).
		Add("maxVariable", bsonx.String(o.maxVariable)).
		Add("normalization", bsonx.Bool(o.normalization)).
		Add("backwards", bsonx.Bool(o.backwards)).
		Add("version", bsonx.String(o.version)).
		Doc()
}
