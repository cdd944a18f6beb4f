package wire

import (
	"bytes"
	"errors"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

var (
	errShort    = errors.New("the message ends before its fields do")
	errTrailing = errors.New("the message has bytes after its last field")
)

// fields reads the fields of a message in order. After its first error it
// yields zero values and empty documents, so callers check once, at the end.
type fields struct {
	rest []byte
	err  error
	// partial is set when only the start of the message was captured.
	partial bool
	// cutField names the document field in which the capture ends.
	cutField string
}

func (f *fields) fail(err error) {
	if f.err == nil {
		f.err = err
	}
	f.rest = nil
}

func (f *fields) more() bool { return len(f.rest) > 0 }

// finish returns the first error. Running out of bytes is none in a partial message.
func (f *fields) finish() error {
	if f.more() && !f.partial {
		return errTrailing
	}
	if f.partial && errors.Is(f.err, errShort) {
		return nil
	}
	return f.err
}

func (f *fields) take(n int) []byte {
	if n < 0 || n > len(f.rest) {
		f.fail(errShort)
		return nil
	}
	taken := f.rest[:n:n]
	f.rest = f.rest[n:]
	return taken
}

func (f *fields) int32() int32 {
	n, _, _ := bsoncore.ReadInt32(f.take(4))
	return n
}

func (f *fields) int64() int64 {
	n, _, _ := bsoncore.ReadInt64(f.take(8))
	return n
}

func (f *fields) cstring() []byte {
	end := bytes.IndexByte(f.rest, 0)
	if end < 0 {
		f.fail(errShort)
		return nil
	}
	return f.take(end + 1)[:end]
}

// document returns a document that is valid at every depth. Where the capture
// ends inside it, that is the fields which are whole.
func (f *fields) document() bsonx.Doc {
	size, _, ok := bsoncore.ReadLength(f.rest)
	if !ok || int(size) > len(f.rest) {
		doc := bsonx.Empty
		if ok && f.partial {
			doc, f.cutField = wholeFields(f.rest[4:])
		}
		f.fail(errShort)
		return doc
	}
	doc := f.take(int(size))
	if err := bsonx.Validate(doc); err != nil {
		f.fail(err)
		return bsonx.Empty
	}
	return doc
}

// appendDocuments reads all that is left as documents, and appends them as an array field.
func (f *fields) appendDocuments(dst []byte, name string) []byte {
	dst, start := bsonx.Begin(dst, bsonx.TypeArray, name)
	for i := 0; f.more(); i++ {
		if doc := f.document(); f.err == nil {
			dst = append(appendIndex(dst, bsoncore.TypeEmbeddedDocument, i), doc...)
		}
	}
	return bsonx.End(dst, start)
}

// wholeFields makes a document of the elements that are complete, and names
// the one that is not. Half a filter or half a batch would only mislead.
func wholeFields(elements []byte) (doc bsonx.Doc, cutField string) {
	rest := elements
	for len(rest) > 0 && rest[0] != 0 {
		element, after, ok := bsoncore.ReadElement(rest)
		if !ok || bsonx.Validate(bsoncore.BuildDocument(nil, element)) != nil {
			if name, _, whole := bytes.Cut(rest[1:], []byte{0}); whole {
				cutField = string(name)
			}
			break
		}
		rest = after
	}
	return bsoncore.BuildDocument(nil, elements[:len(elements)-len(rest)]), cutField
}
