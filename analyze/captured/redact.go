package captured

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"
	"reflect"
	"regexp"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// Redactor turns values into pseudonyms under a key of its own, which is never
// shown. Equal values get equal pseudonyms. It is not safe for concurrent use.
type Redactor struct {
	mac hash.Hash
	// stable is set for that of [NewStableRedactor].
	stable bool
}

// NewRedactor returns a redactor with a fresh key.
func NewRedactor() *Redactor {
	return &Redactor{mac: hmac.New(sha256.New, []byte(rand.Text()))}
}

// Pseudonym returns the stand-in for a BSON value, such as "~3fa91c07d2e4".
func (r *Redactor) Pseudonym(v bsoncore.Value) string { return r.pseudonym(Of(v)) }

var pseudonymInText = regexp.MustCompile(`~[0-9a-f]{12}`)

// HasPseudonym reports whether redaction has left a stand-in in a text.
func HasPseudonym(text string) bool { return pseudonymInText.MatchString(text) }

func (r *Redactor) pseudonym(v Value) string {
	if r.stable {
		return blank
	}
	return r.digest(v)
}

func (r *Redactor) digest(v Value) string {
	r.mac.Reset()
	_, _ = io.WriteString(r.mac, v.json)
	return "~" + hex.EncodeToString(r.mac.Sum(nil)[:6])
}

// Redact returns a copy of result with a pseudonym for each [Value], and for
// each field name that is data, in a [Path] or in the key patterns of its
// strings. It reaches all exported fields, which are all that output can show.
// The [Maps] of the result say where more names are data, and are left out.
func Redact[T any](r *Redactor, result T) T {
	n := &names{Redactor: r, quoted: map[quotedPath]bool{}, hidden: map[string]string{}}
	root := reflect.ValueOf(&result).Elem()
	edit(root, "", n.collect)
	n.settle()
	edit(root, "", n.replace)
	return result
}

func (n *names) replace(v reflect.Value, namespace string) {
	switch part := v.Addr().Interface().(type) {
	case *Value:
		*part = Text(n.pseudonym(*part))
	case *Path:
		*part = n.inPath(*part, namespace)
	case *string:
		*part = n.inText(*part)
	case *Maps:
		*part = Maps{}
	}
}

// edit lets visit change each part of v in place, having first copied whatever v only
// refers to. The namespace of a part is the nearest field of that name around it.
func edit(v reflect.Value, namespace string, visit func(v reflect.Value, namespace string)) {
	if !v.CanSet() || v.IsZero() {
		return
	}
	edited := func(v reflect.Value) reflect.Value {
		clone := reflect.New(v.Type()).Elem()
		clone.Set(v)
		edit(clone, namespace, visit)
		return clone
	}
	if v.Kind() == reflect.Struct {
		if field := v.FieldByName("Namespace"); field.Kind() == reflect.String {
			namespace = field.String()
		}
	}
	visit(v, namespace)
	if v.IsZero() {
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			edit(v.Field(i), namespace, visit)
		}
	case reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			edit(v.Index(i), namespace, visit)
		}
	case reflect.Pointer:
		v.Set(edited(v.Elem()).Addr())
	case reflect.Interface:
		v.Set(edited(v.Elem()))
	case reflect.Map:
		entries := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			entries.SetMapIndex(edited(key), edited(value))
		}
		v.Set(entries)
	}
}
