package update

import (
	"regexp"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
)

// maxSteps bounds the parts of a path, and so the depth of the tree.
const maxSteps = 255

func badValue(format string, args ...any) error { return errs.New(mongo.BadValue, format, args...) }

func conflict(path string) error {
	return errs.New(mongo.ConflictingUpdateOperators, "Updating the path '%s' would create a conflict", path)
}

func (u *Update) parseOperators(spec bsonx.Doc, filters arrayFilters) error {
	var seen uint32
	for name, fields := range bsonx.Fields(spec) {
		op := operators[name]
		switch {
		case op == opNone:
			return errs.New(mongo.FailedToParse, "Unknown modifier: %s. Expected a valid update modifier or pipeline-style update specified as an array", name)
		case fields.Type != bsonx.TypeDocument:
			return errs.New(mongo.FailedToParse, "Modifiers operate on fields but %s is given a value of type %s", name, bsonx.TypeName(fields.Type))
		case seen>>op&1 == 1:
			return errs.New(mongo.FailedToParse, "Duplicate modifier: %s", name)
		}
		seen |= 1 << op
		for path, operand := range bsonx.Fields(fields.Data) {
			if err := u.parseField(op, path, operand, filters); err != nil {
				return err
			}
		}
	}
	for id, filter := range filters {
		if !filter.used {
			return errs.New(mongo.FailedToParse, "The array filter for identifier '%s' was not used in the update", id)
		}
	}
	u.root.sortAll()
	return nil
}

func (u *Update) parseField(op operator, path string, operand bsonx.Value, filters arrayFilters) error {
	if op == opRename {
		return u.parseRename(path, operand, filters)
	}
	if err := u.checkPath(path); err != nil {
		return err
	}
	m, err := parseModifier(op, path, operand, u.env)
	if err != nil {
		return err
	}
	if !u.root.add(path, m, filters) {
		return conflict(path)
	}
	return filters.use(path)
}

// parseRename makes two modifiers: one removes the source, the other sets the target.
func (u *Update) parseRename(from string, operand bsonx.Value, filters arrayFilters) error {
	to := bsonx.Text(operand)
	if err := u.parseField(opUnset, from, bsonx.Value{}, filters); err != nil {
		return err
	}
	if operand.Type != bsonx.TypeString || strings.Contains(to, "\x00") {
		return badValue("The 'to' field for $rename must be a string without a null byte: %s", from)
	}
	if err := u.checkPath(to); err != nil {
		return err
	}
	switch {
	case strings.HasPrefix(to+".", from+".") || strings.HasPrefix(from, to+"."):
		return badValue("The source and target field for $rename must not be on the same path: %s", from)
	case isDynamic(from) || isDynamic(to):
		return badValue("The fields of $rename may not be dynamic: %s", from)
	case !u.root.add(to, modifier{op: opRename, operand: bsonx.String(from)}, nil):
		return conflict(to)
	}
	return nil
}

func isDynamic(path string) bool {
	for step := range strings.SplitSeq(path, ".") {
		if _, ok := identifier(step); ok || step == "$" {
			return true
		}
	}
	return false
}

func (u *Update) checkPath(path string) error {
	if path == "" || path[0] == '.' || path[len(path)-1] == '.' || strings.Contains(path, "..") {
		return errs.New(mongo.EmptyFieldName, "The update path '%s' contains an empty field name, which is not allowed.", path)
	}
	if len(path) > maxSteps && strings.Count(path, ".") >= maxSteps {
		return errs.New(mongo.Overflow, "An update path has more than %d parts", maxSteps)
	}
	if strings.IndexByte(path, '$') < 0 {
		return nil
	}
	positional := false
	for i, step := range strings.Split(path, ".") {
		switch _, overElements := identifier(step); {
		case i == 0 && (overElements || step == "$"):
			return badValue("Cannot have a positional element in the first position in path '%s'", path)
		case step == "$" && positional:
			return badValue("Too many positional (i.e. '$') elements found in path '%s'", path)
		case step == "$":
			positional, u.positional = true, true
		}
	}
	return nil
}

// identifier returns the id of a step "$[id]".
func identifier(step string) (string, bool) {
	if !strings.HasPrefix(step, "$[") || !strings.HasSuffix(step, "]") {
		return "", false
	}
	return step[2 : len(step)-1], true
}

// arrayFilter picks elements, each seen as the field id of a document.
type arrayFilter struct {
	id     string
	filter *query.Filter
	used   bool
}

// allElements is the filter of $[].
var allElements arrayFilter

func (f *arrayFilter) match(element bsonx.Value) (bool, error) {
	if f.filter == nil {
		return true, nil
	}
	return f.filter.Match(new(bsonx.Builder).Add(f.id, element).Doc())
}

// arrayFilters are by identifier.
type arrayFilters map[string]*arrayFilter

func (f arrayFilters) forStep(step string) *arrayFilter {
	id, ok := identifier(step)
	switch {
	case !ok:
		return nil
	case id == "":
		return &allElements
	}
	return f[id]
}

// use notes the filters that a path refers to.
func (f arrayFilters) use(path string) error {
	for step := range strings.SplitSeq(path, ".") {
		switch id, _ := identifier(step); {
		case id == "":
		case f[id] == nil:
			return badValue("No array filter found for identifier '%s' in path '%s'", id, path)
		default:
			f[id].used = true
		}
	}
	return nil
}

var validIdentifier = regexp.MustCompile(`^[a-z][a-zA-Z0-9]*$`)

func parseArrayFilters(list bsonx.Doc, env *expr.Env) (arrayFilters, error) {
	var filters arrayFilters
	for _, spec := range bsonx.Fields(list) {
		if spec.Type != bsonx.TypeDocument {
			return nil, errs.New(mongo.TypeMismatch, "Each array filter must be an object")
		}
		filter, err := query.CompilePlain(spec.Data, env)
		if err != nil {
			return nil, err
		}
		ids := map[string]bool{}
		id := topLevelNames(spec.Data, ids)
		switch {
		case len(ids) != 1:
			return nil, errs.New(mongo.FailedToParse, "An array filter must have a single top-level field name")
		case !validIdentifier.MatchString(id):
			return nil, badValue("The top-level field name must be an alphanumeric string beginning with a lowercase letter, found '%s'", id)
		case filters[id] != nil:
			return nil, errs.New(mongo.FailedToParse, "Found multiple array filters with the same top-level field name %s", id)
		case filters == nil:
			filters = arrayFilters{}
		}
		filters[id] = &arrayFilter{id: id, filter: filter}
	}
	return filters, nil
}

// topLevelNames collects the first step of each path in a valid filter, and returns one of them.
func topLevelNames(filter []byte, names map[string]bool) string {
	for path, v := range bsonx.Fields(filter) {
		if path == "$and" || path == "$or" || path == "$nor" {
			for _, branch := range bsonx.Fields(v.Data) {
				topLevelNames(branch.Data, names)
			}
		} else if step, _, _ := strings.Cut(path, "."); !strings.HasPrefix(step, "$") && !isEmptyAll(v) {
			names[step] = true
		}
	}
	for name := range names {
		return name
	}
	return ""
}

// isEmptyAll recognises {$all: []}, which MongoDB reads as false, forgetting its path.
func isEmptyAll(condition bsonx.Value) bool {
	name, operand := bsonx.First(bsonx.Nested(condition))
	return name == "$all" && bsonx.Len(condition.Data) == 1 && bsonx.Len(operand.Data) == 0
}
