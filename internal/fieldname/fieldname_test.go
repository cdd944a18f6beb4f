package fieldname

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestIsIdentifier(t *testing.T) {
	for name := range strings.FieldsSeq(`_id __v x qty createdAt CREATED_AT userID HTTPStatus address2 sha256 p99 i18n oauth2Token
		ttlMs dstTtlMs jwt pdfUrl endpointV2 col_001 Kundennummer wojewodztwo localLogicalSessionTimeoutMinutes
		indexOfCP strLenCP substrCP stdDevSamp expMovingAvg log10 atan2 isoDayOfWeek bsonSize tsIncrement toUUID`) {
		if !IsIdentifier(name) {
			t.Errorf("%s is taken for data", name)
		}
	}
	for _, name := range []string{
		"", "alice@corp", "acme-gmbh", "Jane Doe", "José", "eyJhbGciSECRET", "3f2b8c1e", "a6bc7a1e9d3f4b0012ab34cd", "user_12345",
		"cus_NffrFeUfNV2Hib", "DE89370400440532013000", "AKIAIOSFODNN7EXAMPLE", "2b$12$x", "~3fa91c07d2e4", strings.Repeat("a", 65),
	} {
		if IsIdentifier(name) {
			t.Errorf("%q is taken for an identifier", name)
		}
	}
}

func TestRandomTokensAreData(t *testing.T) {
	const lower, upper, digits, tries = "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ", "0123456789", 10_000
	random := rand.New(rand.NewPCG(1, 2))
	for _, alphabet := range []string{lower + upper + digits, lower + digits, upper + digits[2:8], lower[:6] + digits} {
		passed, token := 0, make([]byte, 16)
		for range tries {
			for i := range token {
				token[i] = alphabet[random.IntN(len(alphabet))]
			}
			if IsIdentifier(string(token)) {
				passed++
			}
		}
		if passed > tries/100 {
			t.Errorf("%d of %d tokens of %s pass for identifiers", passed, tries, alphabet)
		}
	}
}

// keys is n fields with different names that look like identifiers. Their values take turns.
func keys(n int, values ...string) string {
	fields := make([]string, n)
	for i := range fields {
		fields[i] = fmt.Sprintf(`"name%d": %s`, i, values[i%len(values)])
	}
	return strings.Join(fields, ", ")
}

func TestPathsInOptionsShowAMap(t *testing.T) {
	for message, want := range map[string]string{
		`{"distinct": "c", "key": "m.name%d"}`:                                                   "m.*",
		`{"aggregate": "c", "pipeline": [{"$lookup": {"from": "o", "localField": "m.name%d"}}]}`: "m.*",
		`{"find": "c", "filter": {"key": "m.name%d"}}`:                                           "m.bob",
		`{"insert": "c", "documents": [{"key": "m.name%d"}]}`:                                    "m.bob",
	} {
		var maps Maps
		for i := range manyKeys {
			maps.Learn(Message("d.c"), wiretest.Doc(t, message, i))
		}
		if got, _ := maps.Rewrite(Top("d.c"), "m.bob", func(string) string { return Wildcard }); got != want {
			t.Errorf("after %s, m.bob becomes %s, want %s", message, got, want)
		}
	}
}

func TestMaps(t *testing.T) {
	insert := func(fields string) string { return `{"insert": "c", "documents": [{` + fields + `}]}` }
	sorts := keys(manyTopKeys-1, "1") + `}, {"a": 1, "b": 1`
	for _, c := range []struct{ name, message, path, want string }{
		{"few keys", insert(`"m": {` + keys(manyKeys-1, "1") + `}`), "m.bob.n", "m.bob.n"},
		{"many keys", insert(`"m": {` + keys(manyKeys, "1") + `}`), "outer.0.m.bob.n", "outer.0.m.*.n"},
		{"a wide record", insert(`"m": {` + keys(45, "1", `"a"`, "true") + `}`), "m.city", "m.city"},
		{"a wide document", insert(keys(manyTopKeys-1, "1")), "city", "city"},
		{"a top-level map", insert(keys(manyTopKeys, "1")), "bob.n", "*.n"},
		{"documents of many sorts", insert(sorts), "city", "city"},
		{"its id", insert(keys(manyTopKeys, "1")), "_id", "_id"},
		{"siblings that are data", insert(`"m": {"a-1": 1, "b-1": 1, "c-1": 1}`), "m.bob", "m.*"},
		{"one odd sibling", insert(`"m": {"zip-code": 1}`), "m.city", "m.city"},
		{"keys with dots", insert(`"m": {"jo.doe@mail.example": 1}`), "m.al.smith@mail.example", "m.*"},
		{"a map of maps", insert(`"m": {"a-1": {` + keys(manyKeys, "1") + `}}`), "m.b-1.bob.n", "m.*.*.n"},
		{"in a reply", `{"cursor": {"firstBatch": [{"fullDocument": {"m": {` + keys(manyKeys, "1") + `}}}]}, "ok": 1}`, "m.bob", "m.*"},
		{"in paths", `{"updates": [{"u": {"$inc": {` + strings.ReplaceAll(keys(manyKeys, "1"), "name", "m.name") + `}}}]}`, "m.bob", "m.*"},
		{"a server's counters", `{"m": {` + keys(manyKeys, "1") + `}, "ok": 1}`, "m.city", "m.city"},
		{"a listed index", `{"cursor": {"firstBatch": [{"key": {"a.b": 1}}]}, "ok": 1}`, "x.key.city", "x.key.city"},
		{"positions and numbers", insert(""), "items.12.phones.4915112345678.$[e].$", "items.12.phones.*.$[e].$"},
	} {
		var maps Maps
		maps.Learn(Message("d.c"), wiretest.Doc(t, "%s", c.message))
		var saved Maps
		saved.Add(maps.List()...)
		for _, m := range []*Maps{&maps, &saved} {
			if got, _ := m.Rewrite(Top("d.c"), c.path, func(string) string { return Wildcard }); got != c.want {
				t.Errorf("%s: %s becomes %s, want %s", c.name, c.path, got, c.want)
			}
		}
	}
}
