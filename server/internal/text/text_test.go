package text

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/enginetest"
)

func newIndex(t testing.TB, spec string) *Index {
	t.Helper()
	ix, err := NewIndex(enginetest.Parse(t, spec))
	if err != nil {
		t.Fatal(err)
	}
	return ix
}

func TestTerms(t *testing.T) {
	for _, c := range []struct{ language, text, want string }{
		{"en", "The dog's running—quickly, isn't it?", "dog run quick"},
		{"none", "The dog's CAFÉ cafe\u0301 ΟΔΌΣ a_b do\ufeffg", "the dog s cafe cafe οδοσ a_b dog"},
		{"french", "l'élève et les chevaux", "elev cheval"},
		{"TR", "IŞIK İstanbul", "ısık istanbul"},
		{"hu", "könyvből könyvbõl", "konyvbol konyv"},
		{"pt", "comunicações microbiologia microbiología", "comunic microbiolog microbiolog"},
		{"pt", "reconstrução reconstrución", "reconstruca reconstru"},
		{"ru", "и книгами", "книг"},
	} {
		got := slices.Collect(reader{language: findLanguage(c.language)}.terms(c.text, false))
		if strings.Join(got, " ") != c.want {
			t.Errorf("%q in %s gives %q, want %q", c.text, c.language, got, c.want)
		}
	}
}

func TestEveryStemmerHasStopWords(t *testing.T) {
	for _, l := range languages {
		if (len(stopWords()[l.name]) > 0) != (l.stemmer != nil) {
			t.Errorf("%s has %d stop words", l.name, len(stopWords()[l.name]))
		}
	}
}

func TestScores(t *testing.T) {
	ix := newIndex(t, `{key: {"a.b": "text"}, weights: {t: 10}}`)
	got, err := ix.Scores(enginetest.Parse(t, `{t: "Cake", a: [{b: "cakes, the cake and tea or milk"}, {b: ["tea"], language: "none"}, [{b: "x"}]], c: "y"}`), math.MaxInt)
	if want := map[string]float64{"cake": 12.125, "tea": 1.725, "milk": 0.625}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
}

func TestScoresGiveUp(t *testing.T) {
	scores, _ := newIndex(t, `{key: {a: "text"}}`).Scores(enginetest.Parse(t, `{a: ["1 2 3 4 5", "6 7"]}`), 2)
	if len(scores) != 3 {
		t.Errorf("got %v, want one term more than 2", scores)
	}
}

// A stemmer copies the word for each ß, and the walk could copy the path for each element.
func TestLongInputTakesLinearTime(t *testing.T) {
	long := strings.Repeat("ß", 1<<20)
	elements := slices.Repeat([]bsonx.Value{bsonx.Object("b", bsonx.Object("c", bsonx.Null))}, 100_000)
	doc := new(bsonx.Builder).Add("a", bsonx.String(long+"ungen")).Add(long, bsonx.Array(elements...)).Doc()
	scores, err := newIndex(t, `{key: {"$**": "text"}, default_language: "german"}`).Scores(doc, math.MaxInt)
	if err != nil || len(scores) != 1 {
		t.Errorf("got %d terms, %v", len(scores), err)
	}
}

func TestSplit(t *testing.T) {
	for search, want := range map[string]string{
		`a -b c-d - e`:      `a c d e |b ||`,
		`-a-b --c`:          `|a b c ||`,
		`"a -b" -"c d"-"e"`: `a b ||a -b|c d,e`,
		`- "a" -"b`:         `a ||a|`,
		"-a\tb\nc":          "c |a\tb ||",
	} {
		var q Query
		wanted, banned := q.split(search)
		if got := strings.Join([]string{wanted, banned, strings.Join(q.wanted.phrases, ","), strings.Join(q.banned.phrases, ",")}, "|"); got != want {
			t.Errorf("%q gives %q, want %q", search, got, want)
		}
	}
}

func noTick() error { return nil }

func FuzzSearch(f *testing.F) {
	for i := range languages {
		f.Add(`"Café" -naïve-x İß logía ő`, "CAFÉS don't \x00 soluções", uint8(i), uint8(i))
	}
	indexes := []*Index{newIndex(f, `{key: {a: "text"}}`), newIndex(f, `{key: {a: "text"}, textIndexVersion: 2}`)}
	f.Fuzz(func(t *testing.T, search, content string, language, flags uint8) {
		name, ix := languages[int(language)%len(languages)].name, indexes[flags&1]
		q, err := ix.Query(Request{search, name, sensitivity{flags&2 != 0, flags&4 != 0}})
		if err != nil || slices.ContainsFunc(q.Keys, func(key string) bool { return !utf8.ValidString(key) }) {
			t.Fatalf("keys %q, %v", q.Keys, err)
		}
		doc := new(bsonx.Builder).Add("a", bsonx.String(content)).Add("language", bsonx.String(name)).Doc()
		if _, err := q.Accepts(doc, noTick); err != nil {
			t.Fatal(err)
		}
		// A text without operators finds itself, if it has a term at all.
		if q, _ = ix.Query(Request{content, name, q.sensitivity}); len(q.Keys) > 0 && !strings.ContainsAny(content, `-"`) {
			found, _ := q.Finds(doc)
			if accepted, _ := q.Accepts(doc, noTick); !found || !accepted {
				t.Errorf("found: %t, accepted: %t", found, accepted)
			}
		}
	})
}

func FuzzIndex(f *testing.F) {
	doc := enginetest.Parse(f, `{a: [{b: "cake", l: "fr"}, ["tea"]], c: {d: "milk"}, "$search": "a", "$caseSensitive": true}`)
	f.Add([]byte(enginetest.Parse(f, `{key: {p: 1, "a.b": "text", "$**": "text", s: -1}, weights: {c: 2.5}, language_override: "l"}`)), []byte(doc))
	f.Add([]byte(enginetest.Parse(f, `{key: {_fts: "text", _ftsx: 1}, weights: "$**", default_language: "tr", textIndexVersion: 2}`)), []byte(doc))
	f.Fuzz(func(t *testing.T, spec, doc []byte) {
		if bsonx.Validate(spec) != nil || bsonx.Validate(doc) != nil {
			return
		}
		if _, err := ParseRequest(bsonx.Document(doc)); err == nil && bsonx.Get(doc, "$search").Type != bsonx.TypeString {
			t.Error("a request without a search was taken")
		}
		ix, err := NewIndex(spec)
		if err != nil {
			return
		}
		listed, err := NewIndex(bsonx.With(bsonx.With(spec, "key", bsonx.Document(ix.Key)), "weights", bsonx.Document(ix.Weights)))
		if err != nil || !slices.Equal(listed.Key, ix.Key) || !slices.Equal(listed.Weights, ix.Weights) {
			t.Fatalf("the listed form is not stable: %v", err)
		}
		scores, _ := ix.Scores(doc, math.MaxInt)
		for term, score := range scores {
			if !(score > 0) {
				t.Errorf("%q has the score %v", term, score)
			}
		}
	})
}

func BenchmarkScores(b *testing.B) {
	ix := newIndex(b, `{key: {a: "text"}}`)
	doc := bsonx.Object("a", bsonx.String(strings.Repeat("The quickest brown foxes were jumping over a lazy dog in the café. ", 15))).Data
	b.SetBytes(int64(len(doc)))
	for b.Loop() {
		if scores, _ := ix.Scores(doc, math.MaxInt); len(scores) != 7 {
			b.Fatal(scores)
		}
	}
}
