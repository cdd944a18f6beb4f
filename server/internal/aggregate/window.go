package aggregate

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/order"
)

// windows is a $setWindowFields.
type windows struct {
	compiler
	// partitionBy and sortBy are nil if left out.
	partitionBy *expr.Expr
	sortBy      *order.Sort
	paths       []string
	functions   []windowFunction
}

// row is a document with the keys of its partition and of its place there.
type row struct {
	packed         bsonx.Doc
	meta           *expr.Meta
	partition, key []byte
}

// doc makes the row the current document.
func (r *row) doc() bsonx.Doc { return r.meta.Unpack(r.packed) }

// windowFunction starts on the rows of a partition.
type windowFunction func(rows []row) (rowValues, error)

// rowValues gives the value for the row at an index. It is called for each row in turn.
type rowValues func(i int) (bsonx.Value, error)

func (c compiler) setWindowFields(spec bsonx.Value) stage {
	args := c.arguments("$setWindowFields", spec, mongo.FailedToParse, mongo.IDLUnknownField, "partitionBy", "sortBy", "output")
	outputs, pattern := args.typed("output", bsonx.TypeDocument, mongo.TypeMismatch), args.typed("sortBy", bsonx.TypeDocument, mongo.TypeMismatch)
	args.require(mongo.IDLFailedToParse, "output")
	w := &windows{compiler: c, partitionBy: args.expression("partitionBy"), sortBy: c.order(pattern.Data)}
	for path, v := range bsonx.Fields(outputs.Data) {
		if slices.ContainsFunc(w.paths, func(other string) bool { return overlaps(path, other) }) {
			args.fail(6307900, "'output' specification contains two conflicting paths")
		}
		w.paths, w.functions = append(w.paths, path), append(w.functions, w.function(v))
		c.check(expr.CheckPath(path))
	}
	s := c.blocking(w.run)
	// MongoDB computes any partition but a field in a stage of its own, ahead of the sort.
	by := bsonx.Text(args.get("partitionBy"))
	s.sorts = w.partitionBy == nil && w.sortBy != nil || strings.HasPrefix(by, "$") && !strings.HasPrefix(by, "$$")
	return s
}

func (w *windows) row(doc bsonx.Doc) (r row, err error) {
	r.packed, r.meta = w.env.Meta.Pack(doc), w.env.Meta
	if w.partitionBy != nil {
		v, err := w.partitionBy.Eval(doc)
		if err != nil {
			return r, err
		}
		if v.Type == bsonx.TypeArray {
			return r, errs.New(mongo.TypeMismatch, "An expression used to partition cannot evaluate to value of type array")
		}
		r.partition = bsonx.AppendKey(nil, bsonx.OrNull(v), w.env.Collator)
	}
	if w.sortBy != nil {
		r.key, err = w.sortBy.AppendKey(nil, doc)
	}
	return r, err
}

func (w *windows) run(in Stream, memory *account) (docs []bsonx.Doc, err error) {
	var rows []row
	err = Each(in, func(doc bsonx.Doc) error {
		r, err := w.row(doc)
		if err != nil {
			return err
		}
		rows = append(rows, r)
		return memory.charge(len(r.packed) + len(r.partition) + len(r.key) + 2*perItem)
	})
	slices.SortStableFunc(rows, func(a, b row) int {
		return cmp.Or(bytes.Compare(a.partition, b.partition), bytes.Compare(a.key, b.key))
	})
	for _, r := range rows {
		docs = append(docs, r.packed)
	}
	for start, end := 0, 0; err == nil && start < len(rows); start = end {
		for end < len(rows) && bytes.Equal(rows[start].partition, rows[end].partition) {
			end++
		}
		err = w.extend(docs[start:end], rows[start:end], memory)
	}
	return docs, err
}

// extend sets every output in the documents of one partition.
func (w *windows) extend(docs []bsonx.Doc, rows []row, memory *account) error {
	for f, function := range w.functions {
		valueAt, err := function(rows)
		if err != nil {
			return err
		}
		for i := range rows {
			v, err := valueAt(i)
			if err := cmp.Or(err, memory.charge(len(v.Data)), w.env.Tick(i+1)); err != nil {
				return err
			}
			docs[i] = w.env.Meta.Pack(setNested(w.env.Meta.Unpack(docs[i]), w.paths[f], v))
		}
	}
	return nil
}

// column evaluates something for every row.
func column(rows []row, of func(bsonx.Doc) (bsonx.Value, error)) (values []bsonx.Value, err error) {
	values = make([]bsonx.Value, len(rows))
	for i, size := 0, 0; err == nil && i < len(rows); i++ {
		values[i], err = of(rows[i].doc())
		size += len(values[i].Data) - len(rows[i].packed) // What a row holds is already charged for.
		err = cmp.Or(err, expr.Limit(0).CheckSize(size))
	}
	return values, err
}

// position compiles the one field by which rows are sorted. The code is for there not being exactly one.
func (w *windows) position(args arguments, code mongo.Code) *expr.Expr {
	if w.sortBy == nil || len(w.sortBy.Parts) != 1 {
		args.fail(code, "requires a sortBy with exactly one field")
		return nil
	}
	if kind := w.sortBy.Parts[0].Meta; kind != "" {
		return args.compile(bsonx.Object("$meta", bsonx.String(kind)))
	}
	return args.compile(bsonx.String("$" + w.sortBy.Parts[0].Path))
}
