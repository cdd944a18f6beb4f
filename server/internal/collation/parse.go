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

// choices are the values of the options that have a fixed set of them.
var choices = map[string][]string{
	"caseFirst": {"upper", "lower", "off"}, "alternate": {"non-ignorable", "shifted"}, "maxVariable": {"punct", "space"},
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

// option points to one of the options. Strength is neither a text nor a flag.
type option struct {
	name string
	text *string
	flag *bool
}

func (o *options) list() [10]option {
	return [...]option{
		{"locale", &o.locale, nil}, {"version", &o.version, nil}, {"strength", nil, nil},
		{"caseFirst", &o.caseFirst, nil}, {"alternate", &o.alternate, nil}, {"maxVariable", &o.maxVariable, nil},
		{"caseLevel", nil, &o.caseLevel}, {"numericOrdering", nil, &o.numericOrdering},
		{"normalization", nil, &o.normalization}, {"backwards", nil, &o.backwards},
	}
}

// set reads one option. A null leaves its default.
func (o *options) set(name string, v bsonx.Value) error {
	all := o.list()
	at := slices.IndexFunc(all[:], func(known option) bool { return known.name == name })
	if at < 0 {
		return errs.New(mongo.IDLUnknownField, "BSON field 'collation.%s' is an unknown field.", name)
	}
	switch field := all[at]; {
	case field.text != nil && v.Type == bsonx.TypeString:
		*field.text = strings.Clone(bsonx.Text(v))
		if allowed := choices[name]; allowed != nil && !slices.Contains(allowed, *field.text) {
			return errs.New(mongo.BadValue, "Enumeration value '%s' for field 'collation.%s' is not a valid value.", bsonx.Text(v), name)
		}
	case field.flag != nil && v.Type == bsonx.TypeBool:
		*field.flag = v.Boolean()
	case name == "strength" && bsonx.IsNumber(v):
		strength, _ := bsonx.Int(v)
		if strength < 1 || strength > 5 {
			return errs.New(mongo.BadValue, "BSON field 'collation.strength' must be from 1 to 5")
		}
		o.strength = int32(strength)
	case !bsonx.IsNullish(v):
		return errs.New(mongo.TypeMismatch, "BSON field 'collation.%s' is the wrong type '%s'", name, bsonx.TypeName(v.Type))
	}
	return nil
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
