package redact

import (
	"regexp"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// fixedFields mean the same in any collection: to MongoDB, to the drivers that count documents in n, or to a rule.
var fixedFields = setOf(`_id _data _typeBits _fts _ftsx n $ref $id $db $natural $** ` + fieldname.Answer + " " + fieldname.Consumed)

// hide returns the pseudonym of a field name. That looks like a programmer's only if the name does.
func (r *Redactor) hide(name string) string {
	switch rest, isOperator := strings.CutPrefix(name, "$"); {
	case fixedFields[name]:
		return name
	case isOperator:
		return "$" + r.key.word(rest)
	case fieldname.IsIdentifier(name):
		return r.key.word(name)
	}
	return r.key.text(name)
}

// fieldName returns what stands for the name of a field in an application's document.
func (r *Redactor) fieldName(name string) string {
	if r.known.chosen[name] && !r.hidesNames() {
		return name
	}
	return r.hide(name)
}

// path is fieldName for each part of a dotted path.
func (r *Redactor) path(path string) string {
	if !strings.Contains(path, ".") {
		return r.fieldName(path)
	}
	parts, before, next := strings.Split(path, "."), "", 0
	for i, part := range parts {
		start := next
		next += len(part) + 1
		switch {
		case part == "$", part == "$[]":
		case strings.HasPrefix(part, "$[") && strings.HasSuffix(part, "]"):
			parts[i] = "$[" + r.fieldName(part[2:len(part)-1]) + "]"
		case i > 0 && fieldname.IsPosition(path, start) && !r.known.keyed[before]:
		default:
			parts[i], before = r.fieldName(part), part
		}
	}
	return strings.Join(parts, ".")
}

// keyInName matches one key in the name that an index takes from its keys.
var keyInName = regexp.MustCompile(`(?s)^(.+?)(_(?:-?1|text|hashed|2d|2dsphere)(?:_|$))`)

// indexName treats the paths in a name such as "customer_1_created_-1" as the index's keys are treated.
func (r *Redactor) indexName(name string) string {
	if name == mongo.IDIndex || name == "*" {
		return name
	}
	var out strings.Builder
	for rest := name; rest != ""; {
		match := keyInName.FindStringSubmatch(rest)
		if match == nil {
			return r.ownIndexName(name)
		}
		path := match[1]
		// A name of the user's own, such as by_email_1, can look like a key's.
		if _, isField := r.known.chosen[path]; isField || r.hidesNames() || !fieldname.IsIdentifier(path) {
			path = r.path(path)
		}
		out.WriteString(path + match[2])
		rest = rest[len(match[0]):]
	}
	return out.String()
}

// ownIndexName keeps a name such as by-email. Any odder one may have been made from a key that is data.
func (r *Redactor) ownIndexName(name string) string {
	if fieldname.IsIdentifier(strings.NewReplacer("-", "_", " ", "_").Replace(name)) {
		return r.name(name)
	}
	return r.key.word(name)
}
