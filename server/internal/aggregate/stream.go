package aggregate

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

type streamFunc func() (bsonx.Doc, error)

func (f streamFunc) Next() (bsonx.Doc, error) { return f() }

// List is a stream of documents that are all known.
type List []bsonx.Doc

// Next implements [Stream].
func (l *List) Next() (doc bsonx.Doc, _ error) {
	if len(*l) > 0 {
		doc, *l = (*l)[0], (*l)[1:]
	}
	return doc, nil
}

// Done reports whether the last document has been read.
func (l *List) Done() bool { return len(*l) == 0 }

// Bytes is the memory of the documents that are left.
func (l *List) Bytes() (total int) {
	const sliceBytes = 24
	for _, doc := range *l {
		total += sliceBytes + cap(doc)
	}
	return total
}

// mapped applies each to every document, and leaves out those for which it gives nil.
func (c compiler) mapped(in Stream, each func(bsonx.Doc) (bsonx.Doc, error)) Stream {
	limit := c.env.Limit
	return streamFunc(func() (bsonx.Doc, error) {
		for {
			doc, err := in.Next()
			if doc == nil || err != nil {
				return nil, err
			}
			if doc, err = each(doc); err != nil {
				return nil, err
			}
			if doc != nil {
				return doc, limit.CheckSize(len(doc))
			}
		}
	})
}

func interruptible(in Stream, env *expr.Env) Stream {
	pulled := 0
	return streamFunc(func() (bsonx.Doc, error) {
		if err := env.Tick(pulled); err != nil {
			return nil, err
		}
		pulled++
		return in.Next()
	})
}

// lazily opens a stream when it is first read.
func lazily(open func() (Stream, error)) Stream {
	var opened Stream
	return streamFunc(func() (bsonx.Doc, error) {
		if opened == nil {
			s, err := open()
			if err != nil {
				return nil, err
			}
			opened = s
		}
		return opened.Next()
	})
}

// Each visits every document of a stream.
func Each(in Stream, visit func(bsonx.Doc) error) error {
	for {
		doc, err := in.Next()
		if doc == nil || err != nil {
			return err
		}
		if err := visit(doc); err != nil {
			return err
		}
	}
}

// blocking is a stage that reads all its input before it gives any output. Only the documents that it packs keep their metadata.
func (c compiler) blocking(run func(in Stream, memory *account) ([]bsonx.Doc, error)) stage {
	memory := c.memory.open()
	return stage{pipe: func(in Stream) Stream {
		return lazily(func() (Stream, error) {
			// In an inner pipeline, the last run's results may not have been read to their end.
			memory.close()
			docs, err := run(in, memory)
			if err != nil {
				return nil, err
			}
			size := 0
			for _, doc := range docs {
				size += len(doc) + perItem
			}
			return c.unpacked(memory.release(docs)), memory.holdOnly(size)
		})
	}}
}

// collectArray reads a whole stream into an array.
func (c compiler) collectArray(in Stream) (bsonx.Value, error) {
	var out bsonx.Builder
	err := Each(in, func(doc bsonx.Doc) error { return c.env.Limit.CheckSize(out.Push(bsonx.Document(doc)).Size()) })
	return out.Array(), err
}

// Count reads a stream to its end, and returns how many documents it gave.
func Count(in Stream) (n int64, err error) {
	err = Each(in, func(bsonx.Doc) error {
		n++
		return nil
	})
	return n, err
}
