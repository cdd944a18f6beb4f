package match

import (
	"math"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// Digest hashes the answer to one request, with all the batches of its cursor. It
// leaves out what a comparison of two replies would, and is the same in every process.
type Digest struct {
	results *Results
	// request tells the request from all others.
	request uint64
	// limit is the number of documents below which a find has returned all that matched. It is 0 if there is none.
	limit int64

	// sum holds the parts of the answer apart from its documents.
	sum   outcome.Digest
	count int64
	// These are sums over the documents: of what is not open in them, of their identities, and of their sort keys by position.
	content, identities, order uint64
	// unordered is set once a sort key does not show which documents tie.
	unordered bool
}

// NewDigest starts the digest of a request's answer. id must be the same in every replay of that request.
func (m *Matcher) NewDigest(id uint64, command string, request bsonx.Doc, views ...bsonx.Doc) *Digest {
	d := &Digest{results: m.NewResults(command, request, views...), request: bsonx.Mix(id, m.salt)}
	if command == "find" && !bsonx.Truthy(bsonx.Get(request, "skip")) && !bsonx.Truthy(bsonx.Get(request, "singleBatch")) {
		d.limit, _ = bsonx.Int(bsonx.Get(request, "limit"))
	}
	return d
}

// Add takes a reply, which may be nil, and the batches of documents that came with it. It returns their share of [outcome.Digest.All].
func (d *Digest) Add(reply bsonx.Doc, batches []bsonx.Doc) (all uint64) {
	if reply != nil {
		all = d.addReply(reply)
	}
	for _, batch := range batches {
		for _, doc := range bsonx.Fields(batch) {
			all += d.addDocument(bsonx.Nested(doc))
		}
	}
	return all
}

func (d *Digest) addReply(reply bsonx.Doc) (all uint64) {
	m, command, code := d.results.matcher, d.results.command, mongo.CodeOf(reply)
	note := func(part *uint64, name string, h uint64) {
		h = bsonx.Mix(d.request, bsonx.Mix(bsonx.HashText(name), h))
		*part, all = *part+h, all+h
	}
	if command == "drop" && code == mongo.NamespaceNotFound {
		return 0
	}
	if code != 0 || !mongo.OK(reply) {
		note(&d.sum.Fixed, "failed", 0)
	}
	if code != 0 && code.Lasting() {
		note(&d.sum.Choices, "code", 0)
		note(&d.sum.Chosen, "code", uint64(code))
	}
	for _, name := range mongo.ResultFields(command) {
		value, part := bsonx.Get(reply, name), &d.sum.Fixed
		switch {
		case value.Type == bsonx.TypeMissing:
			continue
		case name == "writeErrors":
			value = bsonx.RewriteEach(value, func(_ int, entry bsonx.Doc) bsonx.Doc { return bsonx.With(nil, "index", bsonx.Get(entry, "index")) })
		case optional[name]:
			note(&d.sum.Choices, name, 0)
			part = &d.sum.Chosen
		}
		note(part, name, summaryLeniency.digest(bsonx.Document(m.ignored.strip(bsonx.Object(name, value).Data)), false))
	}
	switch {
	case command == "findAndModify" && (m.ignored == nil || !m.ignored.children["value"].isWhole()):
		all += d.addDocument(bsonx.Nested(bsonx.Get(reply, "value")))
	case command == "listDatabases":
		note(&d.sum.Fixed, "databases", bsonx.Hash(m.databases(reply, false)))
	}
	return all
}

func (d *Digest) addDocument(whole bsonx.Doc) (all uint64) {
	p, doc := d.results.promise, d.results.reduce(whole, false)
	if doc == nil {
		return 0
	}
	if d.results.events {
		doc = eventDatabases.strip(doc)
	}
	d.count++
	all = p.digest(bsonx.Document(doc), false)
	content := all
	if len(p.open) > 0 {
		content = p.digest(p.fixedPart(bsonx.Document(doc)), false)
	}
	d.content += bsonx.Mix(d.request, content)
	identity := content
	if id := bsonx.Get(doc, "_id"); p.unique && id.Type != bsonx.TypeMissing {
		identity = bsonx.Hash(id)
	}
	d.identities += bsonx.Mix(d.request, identity)
	if p.ordered {
		rank := content
		if !p.total {
			rank = d.sortKeys(doc)
		}
		d.order += bsonx.Mix(bsonx.Mix(d.request, uint64(d.count)), rank)
		all = bsonx.Mix(uint64(d.count), all)
	}
	return bsonx.Mix(d.request, all)
}

// eventDatabases are the fields of a change event that --map-db changes.
var eventDatabases = newPathSet("ns.db", "to.db")

// sortKeys is the same for documents that tie.
func (d *Digest) sortKeys(doc bsonx.Doc) (h uint64) {
	p := d.results.promise
	for _, key := range p.keys {
		value := bsonx.Path(doc, key)
		switch {
		case value.Type == bsonx.TypeArray || value.Type == bsonx.TypeMissing && (p.keysHidden || strings.Contains(key, ".")) || p.along(key) != 0:
			d.unordered = true
		case bsonx.IsNullish(value):
			value = bsonx.Null
		case p.keysHidden && value.Type == bsonx.TypeString:
			value = bsonx.String(strings.ToLower(bsonx.Text(value)))
		}
		h = bsonx.Mix(h, (&leniency{anyNumberType: true, rounding: p.rounding}).digest(value, false))
	}
	return h
}

// Sum returns the digest of the whole answer, apart from All, and whether that leaves no part of it out.
func (d *Digest) Sum() (sum outcome.Digest, exact bool) {
	p, sum := d.results.promise, d.sum
	sum.Requests = bsonx.Mix(d.request, 1)
	if p.arbitrary || p.recounted || p.spread != 0 {
		return sum, false
	}
	sum.Fixed += bsonx.Mix(sum.Requests, uint64(d.count))
	cut := p.cutAmongTies && d.count > 0 && d.count >= d.limit
	if cut {
		sum.Choices, sum.Chosen = sum.Choices+d.identities, sum.Chosen+d.content
	} else {
		sum.Fixed += d.content
	}
	// A findAndModify may return sort keys that it has changed.
	if !d.unordered && d.results.command != "findAndModify" {
		sum.Chosen += d.order
	}
	return sum, !cut && !d.unordered && len(p.open) == 0
}

// digest is the same for values between which [leniency.diff] finds no difference, and otherwise all but never.
func (l *leniency) digest(v bsonx.Value, isSet bool) uint64 {
	switch {
	case v.Type == bsonx.TypeDocument || v.Type == bsonx.TypeArray:
		sum := uint64(v.Type)
		for name, value := range bsonx.Fields(v.Data) {
			switch {
			case v.Type == bsonx.TypeDocument:
				sum += bsonx.Mix(bsonx.HashText(name), l.within(name).digest(value, l.sets[name]))
			case isSet:
				sum += bsonx.Mix(0, l.digest(value, true))
			default:
				sum += bsonx.Mix(bsonx.HashText(name), l.digest(value, false))
			}
		}
		return bsonx.Mix(sum>>32, sum)
	case l.rounding && v.Type == bsonx.TypeDouble:
		v = bsonx.Double(rounded(v.Double()))
	}
	if l.anyNumberType && bsonx.IsNumber(v) {
		return bsonx.HashNumber(v)
	}
	return bsonx.Hash(v)
}

// rounded keeps a whole number, and nine figures of any other. With more, a rounding error would too often change the last of them.
func rounded(f float64) float64 {
	const bits = 30
	if whole := math.Round(f); math.Abs(f) < 1e13 && math.Abs(f-whole) <= roundingError*math.Abs(f) {
		return whole
	}
	fraction, exponent := math.Frexp(f)
	return math.Ldexp(math.Round(math.Ldexp(fraction, bits)), exponent-bits)
}
