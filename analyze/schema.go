package analyze

import (
	"encoding/json"
	"math"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/schemas"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Schema is what a collection had while it was in use. A drop of the collection leaves it as it was.
// Values, and field names where they are to be matched, are digests, which redaction leaves as they are.
type Schema struct {
	// Used is set if an application did more with the collection than list, empty or drop it.
	Used  bool  `json:"used"`
	Start Start `json:"start"`
	// Indexes leaves out the index on _id. If the collection was made several times, it has those of each.
	Indexes    []SchemaIndex `json:"indexes"`
	Validators []Validator   `json:"validators"`
	// IndexesComplete and ValidatorsComplete are set if it is known to have had no others.
	IndexesComplete    bool `json:"indexes_complete"`
	ValidatorsComplete bool `json:"validators_complete"`
	// Altered has the indexes that were dropped or changed without their definition being shown.
	Altered []Alteration `json:"altered,omitempty"`
	// Built is set if the input or the dump made the collection and all its indexes, so that replay had the same.
	Built bool `json:"built"`
}

// Start is how a run found a collection.
type Start string

// The starts, from the one that shows least.
const (
	// MidLife is an input that may lack what the clients sent when they started.
	MidLife Start = "mid-life"
	// Existing is one that shows them from their start, on a database that held something already.
	Existing Start = "existing"
	// Empty is one that shows them from their start, and no document or index older than itself.
	Empty Start = "empty"
)

// SchemaIndex is an index with all that decides what it does.
type SchemaIndex struct {
	Index
	Hidden bool `json:"hidden,omitempty"`
	// Parts has for each field of the key a digest of its path, a colon, and its direction or kind.
	Parts []string `json:"parts"`
	// Conditions has a digest of each condition that a document must meet to be in the index.
	Conditions []string `json:"conditions,omitempty"`
	// Traits is a digest of its collation and its wildcard projection.
	Traits string `json:"traits,omitempty"`
	// Routine is set if the application declares it at each start, as far as one run can show that.
	Routine bool `json:"routine"`
}

// Alteration is what a run did to an index that it knows only by Name or by Parts.
type Alteration struct {
	Name               string   `json:"name,omitempty" captured:"index"`
	Parts              []string `json:"parts,omitempty"`
	Dropped            bool     `json:"dropped,omitempty"`
	Hidden             bool     `json:"hidden,omitempty"`
	ExpireAfterSeconds *int64   `json:"expire_after_seconds,omitempty"`
}

// Validator is what a collection asks of its documents.
type Validator struct {
	// Level and Action are validationLevel and validationAction, or empty if the input does not show them.
	Level  string `json:"level"`
	Action string `json:"action"`
	// Constraints is empty if the input shows only a change of Level or Action.
	Constraints []Constraint `json:"constraints"`
	// Routine is as in a [SchemaIndex].
	Routine bool `json:"routine"`
}

// Constraint is one thing that a validator asks.
type Constraint struct {
	// Rule is a field and a keyword, such as {"email": "required"}. The field is "" for the document as a whole.
	Rule string `json:"rule"`
	// ID is a digest of the two.
	ID string `json:"id"`
	// Types are those that bsonType allows.
	Types []string `json:"types,omitempty"`
	// Bound is the number of a minimum or a maximum, also of a length or a count.
	Bound *float64 `json:"bound,omitempty"`
	// Values has a digest of each value of an enum.
	Values []string `json:"values,omitempty"`
	// Digest stands for any other operand.
	Digest string `json:"digest,omitempty"`
}

// Split returns the field and the keyword of the rule.
func (c Constraint) Split() (field, keyword string) {
	var rule map[string]string
	_ = json.Unmarshal([]byte(c.Rule), &rule) // A rule that cannot be read has neither.
	for field, keyword = range rule {
		break
	}
	return field, keyword
}

// maxConstraints is how many are listed for one validator. The rest count as one.
const maxConstraints = 2000

func schemaOf(known schemas.Schema) Schema {
	s := Schema{
		Used: known.Used, Start: MidLife, Indexes: []SchemaIndex{}, Validators: []Validator{},
		IndexesComplete: known.AllIndexes, ValidatorsComplete: known.AllValidators, Built: known.Built,
	}
	if known.Empty {
		s.Start = Empty
	} else if known.FromStart {
		s.Start = Existing
	}
	for _, ix := range known.Indexes {
		basis := Observed
		if ix.Seeded {
			basis = FromDump
		}
		s.Indexes = append(s.Indexes, SchemaIndex{
			Index: indexOf(ix.IndexSpec, basis), Hidden: ix.Hidden, Parts: ix.PartDigests(), Conditions: ix.Conditions(), Traits: ix.Traits(),
			Routine: ix.Declared && (ix.Repeated || known.Empty),
		})
	}
	for _, v := range known.Validators {
		rules, _ := v.Rules()
		s.Validators = append(s.Validators, Validator{v.Level, v.Action, constraintsOf(rules), v.Declared && (v.Repeated || known.Empty)})
	}
	for _, a := range known.Altered {
		if !known.AllIndexes {
			s.Altered = append(s.Altered, Alteration{a.Name, a.PartDigests(), a.Dropped, a.Hidden, indexOf(a.IndexSpec, "").ExpireAfterSeconds})
		}
	}
	s.Indexes, s.Validators, s.Altered = inFixedOrder(s.Indexes), inFixedOrder(s.Validators), inFixedOrder(s.Altered)
	return s
}

func constraintsOf(rules bsonx.Doc) []Constraint {
	constraints := []Constraint{}
	for _, c := range mongo.Constraints(rules) {
		constraints = append(constraints, constraintOf(c))
	}
	constraints = inFixedOrder(constraints)
	if len(constraints) > maxConstraints {
		rest, _ := json.Marshal(constraints[maxConstraints:])
		constraints = append(constraints[:maxConstraints], constraintOf(mongo.Constraint{Keyword: "allOf", Value: bsonx.String(string(rest))}))
	}
	return constraints
}

func constraintOf(c mongo.Constraint) Constraint {
	rule := words.Key(bsonx.Object(bounded.Clip(c.Path), bsonx.String(bounded.Clip(c.Keyword))).Data)
	described := Constraint{Rule: rule, ID: mongo.Digest(c.Path, c.Keyword)}
	// JSON has no infinity, and a double cannot tell larger integers apart.
	switch bound, isNumber := bsonx.Float(c.Value); {
	case c.Keyword == mongo.OfType:
		described.Types = c.Types()
	case mongo.BoundOf(c.Keyword) != 0 && isNumber && math.Abs(bound) < 1<<53:
		described.Bound = &bound
	case c.Keyword == mongo.OneOf:
		for _, value := range bsonx.OneOrMany(c.Value) {
			described.Values = append(described.Values, mongo.Constraint{Keyword: "$eq", Value: value}.Digest())
		}
		described.Values = slices.Compact(slices.Sorted(slices.Values(described.Values)))
	default:
		described.Digest = c.Digest()
	}
	return described
}
