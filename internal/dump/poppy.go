package dump

import (
	"bufio"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

const (
	poppySuffix = ".morphium.gz"
	// maxPoppyDocument bounds the JSON text of one document.
	maxPoppyDocument = 4 * maxDocument
)

// openPoppy lists the collections in PoppyDB's files, one for each database.
// They have no table of contents, so this reads them through.
func (d *Dump) openPoppy(files []file) error {
	d.Format = PoppyDB
	d.note("A PoppyDB dump carries no index definitions or collection options: a restore from it brings back documents alone.")
	for _, source := range files {
		found := map[string]*Collection{}
		err := source.read(func(r *bufio.Reader) error {
			db, err := newPoppyReader(r).database(func(name string) func(bsonx.Doc) error {
				found[name] = &Collection{Name: name, Type: Ordinary, File: source.path}
				return func(bsonx.Doc) error { return nil }
			})
			for _, c := range found {
				c.DB = db
				d.Collections = append(d.Collections, c)
			}
			return err
		})
		if err != nil {
			return err
		}
		d.streams = append(d.streams, func(visit Visitor) error {
			return source.read(func(r *bufio.Reader) error { return streamPoppy(r, found, visit) })
		})
	}
	return nil
}

func streamPoppy(r io.Reader, known map[string]*Collection, visit Visitor) error {
	_, err := newPoppyReader(r).database(func(name string) func(bsonx.Doc) error {
		return func(doc bsonx.Doc) error {
			if known[name] == nil {
				return errors.New("the file changed while it was read")
			}
			return visit(known[name], doc)
		}
	})
	return err
}

// poppyReader reads {"data": {COLLECTION: [DOCUMENT, ...], ...}, "db": NAME}.
type poppyReader struct {
	tokens *json.Decoder
	// budget is renewed for each document.
	budget *io.LimitedReader
}

func newPoppyReader(r io.Reader) *poppyReader {
	budget := &io.LimitedReader{R: r, N: maxPoppyDocument}
	tokens := json.NewDecoder(budget)
	tokens.UseNumber()
	return &poppyReader{tokens: tokens, budget: budget}
}

// database reads the whole file and returns the database's name. It calls
// begin for each collection, and the result for each of its documents.
func (p *poppyReader) database(begin func(name string) func(bsonx.Doc) error) (db string, err error) {
	err = p.container('{', func(key string) error {
		if key == "data" {
			return p.container('{', func(name string) error { return p.collection(name, begin(name)) })
		}
		value, err := p.value(bsonx.MaxDepth)
		if key == "db" {
			db = bsonx.Text(value)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	if _, err := p.tokens.Token(); err == nil {
		return "", errors.New("there is more after the end of the dump")
	} else if !errors.Is(err, io.EOF) {
		return "", cutShort(err)
	}
	if db == "" {
		return "", errors.New("the dump does not name its database")
	}
	return db, nil
}

func (p *poppyReader) collection(name string, each func(bsonx.Doc) error) error {
	n := 0
	return p.container('[', func(string) error {
		n, p.budget.N = n+1, maxPoppyDocument
		value, err := p.value(bsonx.MaxDepth)
		switch {
		case err != nil:
		case value.Type != bsonx.TypeDocument:
			err = errors.New("it is not an object")
		default:
			err = each(value.Data)
		}
		if err != nil {
			return fmt.Errorf("document %d of %s: %w", n, name, err)
		}
		return nil
	})
}

// container is [poppyReader.members] for an object or an array whose opening must come next.
func (p *poppyReader) container(opening json.Delim, member func(key string) error) error {
	token, err := p.token()
	if err != nil {
		return err
	}
	if token != opening {
		return fmt.Errorf("expected %q near byte %d of the JSON", opening, p.tokens.InputOffset())
	}
	return p.members(opening, member)
}

// members reads the rest of an object or an array, leaving each value to member. An array's keys are its positions.
func (p *poppyReader) members(opening json.Delim, member func(key string) error) (err error) {
	for i := 0; p.tokens.More(); i++ {
		key := strconv.Itoa(i)
		if opening == '{' {
			key, err = p.key()
		}
		if err == nil {
			err = member(key)
		}
		if err != nil {
			return err
		}
	}
	_, err = p.token()
	return err
}

func (p *poppyReader) value(depth int) (bsonx.Value, error) {
	token, err := p.token()
	if err != nil {
		return bsonx.Value{}, err
	}
	switch token := token.(type) {
	case json.Delim:
		return p.nested(token, depth)
	case string:
		return bsonx.String(token), nil
	case bool:
		return bsonx.Bool(token), nil
	case json.Number:
		if n, err := token.Int64(); err == nil {
			return bsonx.Int64(n), nil
		}
		f, err := token.Float64()
		return bsonx.Double(f), err
	default:
		return bsonx.Null, nil
	}
}

// nested converts the rest of an object or an array whose opening has been read.
func (p *poppyReader) nested(opening json.Delim, depth int) (bsonx.Value, error) {
	if depth < 0 {
		return bsonx.Value{}, fmt.Errorf("it nests deeper than %d levels", bsonx.MaxDepth)
	}
	var b bsonx.Builder
	err := p.members(opening, func(key string) error {
		value, err := p.value(depth - 1)
		if err != nil {
			return err
		}
		b.Add(key, value)
		if b.Size() > maxDocument {
			return errors.New("it is larger than 16 MiB")
		}
		return nil
	})
	if opening == '[' {
		return b.Array(), err
	}
	doc := b.Doc()
	if value, ok := javaValue(doc); ok {
		return value, err
	}
	return bsonx.Document(doc), err
}

func (p *poppyReader) key() (string, error) {
	token, err := p.token()
	key, _ := token.(string)
	if strings.ContainsRune(key, 0) {
		return "", errors.New("a name holds a NUL character")
	}
	return key, err
}

func (p *poppyReader) token() (json.Token, error) {
	token, err := p.tokens.Token()
	if err != nil && p.budget.N == 0 {
		return nil, fmt.Errorf("a document takes more than %d MiB of JSON", maxPoppyDocument>>20)
	}
	return token, cutShort(err)
}

// javaValue converts {class_name, value}, which stands for a type that JSON
// lacks. Stored documents have those fields too, but among others.
func javaValue(doc bsonx.Doc) (bsonx.Value, bool) {
	if bsonx.Len(doc) != 2 {
		return bsonx.Value{}, false
	}
	value := bsonx.Get(doc, "value")
	switch bsonx.Text(bsonx.Get(doc, "class_name")) {
	case "org.bson.types.ObjectId", "de.caluga.morphium.driver.MorphiumId":
		id, err := bson.ObjectIDFromHex(bsonx.Text(value))
		return bsonx.ObjectID(id), err == nil
	case "java.util.Date":
		return bsonx.Value{Type: bsonx.TypeDate, Data: value.Data}, value.Type == bsonx.TypeInt64
	case "java.util.UUID":
		id, err := hex.DecodeString(strings.ReplaceAll(bsonx.Text(value), "-", ""))
		return bsonx.Binary(bson.TypeBinaryUUID, id), err == nil && len(id) == 16
	case "[B":
		data, err := base64.StdEncoding.DecodeString(bsonx.Text(value))
		return bsonx.Binary(bson.TypeBinaryGeneric, data), err == nil && value.Type == bsonx.TypeString
	}
	return bsonx.Value{}, false
}
