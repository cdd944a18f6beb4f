//go:build integration

package differential

import (
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// vocabulary has for each language words that share stems, stop words, and words with its own letters.
var vocabulary = map[string]string{
	"english":    "run runs running runner coffee coffees cake cakes baking baked the and of is it's don't dog's dogs' generously skies news y",
	"danish":     "hund hunde hunden hundene bøger bøgerne kærlighed kærligheden løbende og på ikke 1900 år",
	"dutch":      "huis huizen lopen lopende mogelijkheden mogelijk één ideeën de het niet zo'n",
	"finnish":    "talo talot talossa taloissa kirja kirjani kirjoja päivä päivää ja että hän 2000",
	"french":     "cheval chevaux mangé mangées manger élève élèves aiguë naïve naïf l'eau d'été le où être cœur",
	"german":     "haus häuser häusern straße strasse größe schön schöner ergebnis ergebnisse und für daß",
	"hungarian":  "ház házak házban könyv könyvből könyvek erdő erdők tűz tűzről és hogy ő",
	"italian":    "gatto gatti città mangiare mangiando perché perchè dell'arte più il quindi",
	"norwegian":  "hus huset husene bøker bøkene kjærlighet kjærligheten og på ikkje",
	"portuguese": "coração corações falar falando tecnologia tecnologias solução soluções maçã não você",
	"romanian":   "carte cartea cărţi cărțile frumoasă frumos ţară şi și este",
	"russian":    "книга книги книгами ёлка елка ёлки бегущий бежать мой йод и не её",
	"spanish":    "niño niños nino canción canciones hablando hablándole pingüino él el más",
	"swedish":    "hus huset husen böcker böckerna kärlek kärleken och på är",
	"turkish":    "kitap kitaplar kitabı ışık IŞIK İstanbul istanbul ISTANBUL Ankara'da çocuklar ve için",
	"none":       "café cafe CAFÉ cafe\u0301 \u0301 ΟΔΟΣ οδός οδος 東京 タワー 한국어 ǅ ẞ ſ K Å ﬁn 😀 a_b x^y 3.14 42 e-mail \ufeffbom",
}

var languageCodes = map[string]string{
	"english": "en", "danish": "da", "dutch": "nl", "finnish": "fi", "french": "fr", "german": "de", "hungarian": "hu", "italian": "it",
	"norwegian": "nb", "portuguese": "pt", "romanian": "ro", "russian": "ru", "spanish": "es", "swedish": "sv", "turkish": "tr", "none": "none",
}

// textGen makes documents and searches from the words of a few languages, so that they meet.
type textGen struct {
	*gen
	languages []string
	// written are the strings so far, from which phrases are cut.
	written []string
	// prefixed is set if the index has the prefix p.
	prefixed bool
}

func (g *textGen) language() any {
	name := pick(g.gen, g.languages...)
	if g.fault() {
		return g.one("klingon", "", "no", 5, bson.Null{}, bson.A{name})
	}
	return pick(g.gen, name, name, languageCodes[name], strings.ToUpper(name))
}

func (g *textGen) word() string {
	word := pick(g.gen, strings.Fields(vocabulary[pick(g.gen, g.languages...)])...)
	switch letters := []rune(word); g.IntN(12) {
	case 0:
		return strings.ToUpper(word)
	case 1, 2:
		return strings.ToUpper(string(letters[:1])) + string(letters[1:])
	}
	return word
}

func (g *textGen) gap() string {
	switch {
	case g.chance(75):
		return " "
	case g.fault():
		return "\x00"
	}
	return pick(g.gen, ", ", ". ", "-", " - ", "\n", "\t", "  ", "'", "’", "/", "_", "—", "\u00a0", "…", "。", "¿", "«", "`", "(", "·", "")
}

func (g *textGen) sentence() string {
	s := g.word()
	for range pick(g.gen, 0, 0, 1, 2, 4, 9) {
		s += g.gap() + g.word()
	}
	g.written = append(g.written, s)
	return s
}

func (g *textGen) content(depth int) any {
	switch n := g.IntN(20); {
	case n < 3 && depth > 0:
		return g.list(0, 3, func() any { return g.content(depth - 1) })
	case n < 6 && depth > 0:
		return doc("b", g.content(depth-1), "c", g.maybe(30, g.content(depth-1)), "language", g.maybe(20, g.language()))
	case n == 6:
		return g.one(7, true, bson.Null{}, "", bson.Symbol("coffee"), bson.Regex{Pattern: "cake"})
	}
	return g.sentence()
}

func (g *textGen) documents(n int) (docs bson.A) {
	for id := range n {
		docs = append(docs, doc("_id", id, "p", g.maybe(90, g.or(g.IntN(2))), "a", g.maybe(90, g.content(2)), "b", g.maybe(60, g.content(1)),
			"z", g.maybe(30, g.sentence()), "n", g.IntN(5), "language", g.maybe(25, g.language()), "lang", g.maybe(15, g.language())))
	}
	return docs
}

// index makes a text index that is valid.
func (g *textGen) index() bson.D {
	defer func(faults int) { g.faults = faults }(g.faults)
	g.faults = 0
	g.prefixed = g.chance(15)
	var key bson.D
	if g.prefixed {
		key = doc("p", pick(g.gen, 1, -1))
	}
	key = append(key, g.fields(1, 3, func() (string, any) { return pick(g.gen, "a", "a", "b", "a.b", "a.b.c", "$**"), "text" })...)
	key = append(key, doc("n", g.maybe(15, pick(g.gen, 1, -1)))...)
	weights := g.fields(0, 3, func() (string, any) {
		return pick(g.gen, "a", "b", "a.b", "a.c", "z", "$**"), g.one(2, 10, 3.7, int64(99999))
	})
	return doc("name", "text", "key", key, "weights", g.maybe(50, weights), "default_language", g.maybe(85, g.language()),
		"language_override", g.maybe(20, "lang"), "textIndexVersion", g.maybe(15, pick(g.gen, 2, 3)),
		"partialFilterExpression", g.maybe(4, doc("n", doc("$gt", 0))), "sparse", g.maybe(3, true), "unique", g.maybe(3, true))
}

// oddIndex makes a specification that is most often not valid.
func (g *textGen) oddIndex() bson.D {
	path := func() string { return pick(g.gen, "a", "b", "c.d", "$**", "_fts", "_ftsx", "a.$**", "$a", "a..b", "") }
	key := g.fields(1, 3, func() (string, any) {
		name := path()
		if strings.HasSuffix(name, "$**") {
			return name, "text"
		}
		return name, g.one("text", "text", "text", 1, 1, -1, 2, 1.5)
	})
	weights := g.fields(0, 2, func() (string, any) { return path(), g.one(1, 5, 5, 0, 0.5, 1e5, -1, "x", true) })
	return doc("name", pick(g.gen, "text", "other"), "key", key, "weights", g.maybe(40, g.one(weights, weights, weights, "$**", "a", bson.A{})),
		"default_language", g.maybe(20, g.one("fr", "FRENCH", "klingon", "")), "language_override", g.maybe(10, g.one("l", "", "$l", "a.b")),
		"textIndexVersion", g.maybe(10, g.one(0, 2, 3, 3.5, 4)), "collation", g.maybe(5, doc("locale", pick(g.gen, "fr", "simple"))))
}

func (g *textGen) phrase() string {
	letters := []rune(pick(g.gen, g.written...))
	if g.chance(30) {
		letters = letters[g.IntN(len(letters)):]
		letters = letters[:g.IntN(len(letters)+1)]
	}
	words := strings.SplitAfter(string(letters), " ")
	words = words[g.IntN(len(words)):]
	phrase := strings.TrimSuffix(strings.Join(words[:min(len(words), 2)], ""), " ")
	return `"` + pick(g.gen, phrase, phrase, strings.ToLower(phrase), strings.ToUpper(phrase)) + `"`
}

func (g *textGen) search() string {
	var s strings.Builder
	for range pick(g.gen, 1, 1, 2, 3, 5) {
		s.WriteString(pick(g.gen, g.word(), g.word(), g.word(), g.word(), "-"+g.word(), g.phrase(), "-"+g.phrase()))
		if g.chance(8) {
			s.WriteString(pick(g.gen, `"`, `""`, "-", " -", " --", ` -"`, `\"`))
		}
		s.WriteString(pick(g.gen, " ", " ", g.gap()))
	}
	return strings.TrimSuffix(s.String(), " ")
}

func (g *textGen) clause() bson.D {
	request := doc("$search", g.or(g.search()), "$language", g.maybe(35, g.language()),
		"$caseSensitive", g.maybe(25, g.or(g.chance(80))), "$diacriticSensitive", g.maybe(25, g.or(g.chance(80))))
	if g.fault() {
		return doc("$text", g.one(request[1:], append(request, doc("$other", 1)...), "cake", bson.A{}))
	}
	return doc("$text", request, "p", g.maybe(map[bool]int{true: 95, false: 5}[g.prefixed], g.IntN(2)))
}

func (g *textGen) filter() bson.D {
	text, other := g.clause(), pick(g.gen, doc("n", g.IntN(5)), doc("n", doc("$gt", 1)), doc("_id", doc("$lt", 5)), doc("z", doc("$exists", true)))
	switch g.IntN(30) {
	case 0, 1, 2, 3, 4:
		return append(text, other...)
	case 5, 6:
		return doc("$and", bson.A{other, text})
	case 7:
		return doc("$or", bson.A{text})
	case 8:
		return pick(g.gen, doc("$nor", bson.A{text}), doc("$and", bson.A{text, g.clause()}), doc("a", doc("$elemMatch", text)), doc("a", doc("$not", text)))
	}
	return text
}

// alternatives is a filter with a $text in an $or, whose documents come in no fixed order.
func (g *textGen) alternatives() bson.D {
	other := func() bson.D {
		return pick(g.gen, doc("n", g.IntN(5)), doc("_id", doc("$gt", 20)), doc("n", 1, "z", bson.Null{}), doc("z", "cake"))
	}
	return doc("$or", bson.A{other(), g.clause()}, "z", g.maybe(20, bson.Null{}))
}

var textScore = doc("$meta", "textScore")

func (g *textGen) projection() bson.D {
	return pick(g.gen, doc("s", textScore), doc("s", textScore, "n", 1), doc("a", textScore, "b", 0), doc("_id", 1, "s", textScore),
		doc("_id", 0, "s", textScore), doc("a.s", textScore), doc("s", doc("$multiply", bson.A{textScore, "$n"})))
}

// pipeline orders the documents at its start, since mongod gives those with a score in the order of a hash table.
func (g *textGen) pipeline() bson.A {
	stages := bson.A{doc("$match", g.filter()), doc("$sort", pick(g.gen, doc("_id", -1), doc("s", textScore, "_id", 1), doc("n", 1, "s", textScore, "_id", 1)))}
	if g.chance(25) {
		return append(stages, g.picks()...)
	}
	// Without a limit, mongod also fails at a sort by score in further cases, which we answer.
	stages = append(stages, doc("$limit", 25))
	if g.chance(5) {
		stages[0] = g.one(doc("$match", doc("n", 1)), doc("$limit", 50))
		stages = append(stages, g.one(doc("$match", g.clause()), doc("$skip", 1)))
	}
	for i := range g.IntN(3) {
		name := fmt.Sprint("f", i)
		inner := bson.A{doc("$match", g.filter()), doc("$sort", doc("_id", 1)), doc("$limit", 2), doc("$project", doc("s", textScore))}
		stages = append(stages, g.one(
			doc("$addFields", doc(name, textScore)), doc("$project", g.projection()), doc("$limit", 4), doc("$skip", 1), doc("$unwind", "$b"),
			doc("$match", doc("n", doc("$lt", 3))), doc("$replaceWith", doc("_id", "$_id", "n", "$n")),
			doc("$lookup", doc("from", "c", "as", name, "pipeline", inner)),
			doc("$facet", doc(name, bson.A{doc("$project", doc("s", textScore))}, "all", bson.A{doc("$count", "n")})),
			doc("$setWindowFields", doc("sortBy", doc("_id", 1), "output", doc(name, doc("$max", textScore, "window", doc("documents", bson.A{-1, 0}))))),
		))
	}
	return append(stages, g.one(
		doc("$set", doc("score", textScore)), doc("$project", doc("score", textScore)), doc("$count", "found"),
		doc("$group", doc("_id", bson.Null{}, "best", doc("$max", textScore), "all", doc("$push", textScore))),
		doc("$bucketAuto", doc("groupBy", "$_id", "buckets", 2, "output", doc("least", doc("$min", textScore)))),
	))
}

// picks is a projection that computes nothing, at which mongod fails after a sort by score unless there is a limit.
func (g *textGen) picks() bson.A {
	neighbour := func() any { return g.one(doc("$skip", 1), doc("$limit", 4), doc("$set", doc("score", textScore))) }
	fields := pick(g.gen, doc("n", 1), doc("z", true), doc("_id", 0, "n", 1), doc("a.b", 1), doc("n", 0), doc("a", 0, "b", 0))
	projection := g.one(doc("$project", fields), doc("$project", fields), doc("$unset", g.one("n", bson.A{"a", "b"})))
	return slices.Concat(g.list(0, 1, neighbour), bson.A{projection}, g.list(0, 1, neighbour))
}
