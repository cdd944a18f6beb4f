package redact

import (
	"bytes"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// The places of single values.
var (
	// secret is a known field whose value is of no use to a reader, or only by its equality.
	secret = leaf((*walk).opaque)
	stored = leaf((*walk).stored)
	// flag is a switch or a direction, and count a whole number of the protocol.
	flag  = keeping(isFlag)
	count = keeping(isCount)
	// clock is a server's own time.
	clock    = keeping(func(v bsonx.Value) bool { return v.Type == bsonx.TypeTimestamp || v.Type == bsonx.TypeDate })
	serverID = keeping(func(v bsonx.Value) bool { return v.Type == bsonx.TypeObjectID })

	database   = texts((*Redactor).database)
	collection = texts((*Redactor).collection)
	namespace  = texts((*Redactor).namespace)
	fieldPath  = texts((*Redactor).path)
	indexName  = texts((*Redactor).indexName)
	label      = texts((*Redactor).name)
	host       = texts((*Redactor).host)
	product    = texts((*Redactor).product)
	release    = texts((*Redactor).release)
	errorText  = texts((*Redactor).errorText)
	loginStep  = leaf((*walk).loginStep)
	codeName   = keeping(func(v bsonx.Value) bool { return mongo.IsCodeName(bsonx.Text(v)) })
	bsonType   = keeping(isType)
)

// single makes a place of a rule for one value, which reports false for data.
func single(take func(*walk, bsonx.Value) (bsonx.Value, bool)) *place {
	var each rule
	each = func(w *walk, v bsonx.Value) bsonx.Value {
		if v.Type == bsonx.TypeArray {
			return elements(v, func(v bsonx.Value) bsonx.Value { return each(w, v) })
		}
		if taken, ok := take(w, v); ok {
			return taken
		}
		return w.opaque(v)
	}
	return leaf(each)
}

// keeping is a place where the values that pass a test stay.
func keeping(test func(bsonx.Value) bool) *place {
	return single(func(_ *walk, v bsonx.Value) (bsonx.Value, bool) { return v, test(v) })
}

// texts is a place for strings of one kind.
func texts(change func(*Redactor, string) string) *place {
	return single(func(w *walk, v bsonx.Value) (bsonx.Value, bool) {
		if v.Type == bsonx.TypeString {
			return bsonx.String(change(w.Redactor, bsonx.Text(v))), true
		}
		return v, isFlag(v) // as in {aggregate: 1}
	})
}

// oneOf is a place for a flag, or one of some words.
func oneOf(words string) *place {
	set := setOf(words)
	return keeping(func(v bsonx.Value) bool { return isFlag(v) || set[bsonx.Text(v)] })
}

// countOr is a place for a count, or one of some words.
func countOr(words string) *place {
	set := setOf(words)
	return keeping(func(v bsonx.Value) bool { return isCount(v) || set[bsonx.Text(v)] })
}

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

func isCount(v bsonx.Value) bool {
	_, whole := bsonx.ExactInt(v)
	return whole
}

func isFlag(v bsonx.Value) bool {
	n, whole := bsonx.ExactInt(v)
	return whole && -1 <= n && n <= 1
}

var jsonTypes = setOf(`number boolean integer`)

func isType(v bsonx.Value) bool {
	if n, whole := bsonx.ExactInt(v); whole {
		return n == -1 || n == int64(bsonx.Type(n)) && bsonx.TypeName(bsonx.Type(n)) != ""
	}
	_, named := bsonx.TypeByName(bsonx.Text(v))
	return named || jsonTypes[bsonx.Text(v)]
}

// errorPhrases are what rules look for in an error text. Of each group, the first that it has stays.
var errorPhrases = [][]string{{"E11000 duplicate key error"}, {"index: _id_", "index:"}, {"_id_"}, {"expireAfterSeconds"}}

func (r *Redactor) errorText(text string) string {
	var kept string
	for _, group := range errorPhrases {
		i := slices.IndexFunc(group, func(phrase string) bool { return strings.Contains(text, phrase) })
		if i >= 0 && !strings.Contains(kept, group[i]) {
			kept += group[i] + " "
		}
	}
	return kept + r.key.text(text)
}

// loginStep takes a payload that has been blanked, and so holds at most the name of a user.
func (w *walk) loginStep(v bsonx.Value) bsonx.Value {
	_, payload, _ := v.BinaryOK()
	for _, around := range [][2]string{{"n,,n=", ",r=***"}, {"\x00", "\x00***"}} {
		rest, begins := bytes.CutPrefix(payload, []byte(around[0]))
		if user, ends := bytes.CutSuffix(rest, []byte(around[1])); begins && ends {
			return bsonx.Binary(0, []byte(around[0]+w.name(string(user))+around[1]))
		}
	}
	return w.opaque(v)
}
