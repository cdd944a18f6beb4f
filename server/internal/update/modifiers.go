package update

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/number"
	"github.com/mongosleuth/mongosleuth/server/internal/order"
)

type operator uint8

const (
	opNone operator = iota
	opSet
	opSetOnInsert
	opUnset
	opInc
	opMul
	opMin
	opMax
	opCurrentDate
	opRename
	opBit
	opPush
	opAddToSet
	opPop
	opPull
	opPullAll
)

var operators = map[string]operator{
	"$set": opSet, "$setOnInsert": opSetOnInsert, "$unset": opUnset, "$inc": opInc, "$mul": opMul,
	"$min": opMin, "$max": opMax, "$currentDate": opCurrentDate, "$rename": opRename, "$bit": opBit,
	"$push": opPush, "$addToSet": opAddToSet, "$pop": opPop, "$pull": opPull, "$pullAll": opPullAll,
}

// modifier is one operator on one field.
type modifier struct {
	op operator
	// operand is, for opRename, the path of the source.
	operand bsonx.Value
	// edit is set for the operators on arrays.
	edit edit
	push *push
}

// onlyAppended reports whether a change stream lists the new elements and not the whole array.
func (m *modifier) onlyAppended(old, updated bsonx.Value) bool {
	if m.op != opPush && m.op != opAddToSet || len(old.Data) == len(bsonx.Empty) {
		return false
	}
	p, length := m.push, bsonx.Len(old.Data)
	return p == nil || p.compare == nil && (p.position == nil || offset(*p.position, length) == length) &&
		bsonx.Len(updated.Data) == length+len(p.each)
}

// rewrites reports whether MongoDB counts a modification even if the value stays the same.
func (m *modifier) rewrites(old bsonx.Value) bool {
	switch m.op {
	case opUnset:
		return old.Type != bsonx.TypeMissing
	case opInc, opMul:
		return bsonx.IsNaN(old)
	case opPush:
		return len(m.push.each) > 0 || m.push.compare != nil && bsonx.Filled(old.Data)
	}
	return false
}

func parseModifier(op operator, path string, operand bsonx.Value, env *expr.Env) (modifier, error) {
	m := modifier{op: op, operand: operand}
	var err error
	switch op {
	case opInc, opMul:
		if !bsonx.IsNumber(operand) {
			err = errs.New(mongo.TypeMismatch, "Cannot increment or multiply '%s' with a non-numeric argument", path)
		}
	case opCurrentDate:
		m.operand, err = currentDate(operand, env)
	case opBit:
		err = checkBit(operand)
	case opPush:
		m.push, err = parsePush(operand, env.Collator)
		m.edit = m.push.edit
	case opAddToSet:
		m.edit, err = parseAddToSet(operand, env.Collator)
	case opPop:
		m.edit, err = parsePop(operand)
	case opPull:
		m.edit, err = parsePull(operand, env)
	case opPullAll:
		m.edit, err = parsePullAll(operand, env.Collator)
	}
	return m, err
}

// modify returns what a modifier makes of a value. Both may be missing.
func (a *applier) modify(m *modifier, old bsonx.Value, at *place) (bsonx.Value, error) {
	switch m.op {
	case opSet, opCurrentDate:
		return m.operand, nil
	case opUnset:
		return bsonx.Value{}, nil
	case opSetOnInsert:
		if a.inserting {
			return m.operand, nil
		}
		return old, nil
	case opMin, opMax:
		order := bsonx.Compare(m.operand, old, a.env.Collator)
		if old.Type == bsonx.TypeMissing || m.op == opMin && order < 0 || m.op == opMax && order > 0 {
			return m.operand, nil
		}
		return old, nil
	case opInc, opMul:
		return m.arithmetic(old, at)
	case opBit:
		return m.bit(old, at)
	case opRename:
		return a.rename(bsonx.Text(m.operand), old, at)
	}
	return m.editArray(old, at)
}

func (m *modifier) arithmetic(old bsonx.Value, at *place) (bsonx.Value, error) {
	if old.Type == bsonx.TypeMissing && m.op == opInc {
		return m.operand, nil
	}
	current, ok := number.Of(old)
	if !ok && old.Type != bsonx.TypeMissing {
		return old, errs.New(mongo.TypeMismatch, "Cannot apply $inc or $mul to the field '%s' of non-numeric type %s", at.path(), bsonx.TypeName(old.Type))
	}
	operate := number.Add
	if m.op == opMul {
		operate = number.Multiply
	}
	operand, _ := number.Of(m.operand)
	result := operate(operand, current)
	if operand.IsInteger() && current.IsInteger() && !result.IsInteger() {
		return old, badValue("Failed to apply $inc or $mul to the field '%s': the result does not fit a long", at.path())
	}
	v := result.Value()
	if v.Type == old.Type && !result.IsNaN() && bsonx.Equal(v, old, nil) {
		return old, nil // 0.0 does not become -0.0, nor a decimal 1 become 1.0.
	}
	return v, nil
}

func currentDate(operand bsonx.Value, env *expr.Env) (bsonx.Value, error) {
	kind := "date"
	if operand.Type != bsonx.TypeBool {
		if kind = bsonx.Text(bsonx.Get(bsonx.Nested(operand), "$type")); bsonx.Len(bsonx.Nested(operand)) != 1 {
			kind = ""
		}
	}
	switch kind {
	case "date":
		return bsonx.Date(env.Now.UnixMilli()), nil
	case "timestamp":
		return currentTimestamp(env), nil
	}
	return operand, badValue("$currentDate takes a boolean, {$type: 'date'} or {$type: 'timestamp'}")
}

func isInteger(v bsonx.Value) bool { return v.Type == bsonx.TypeInt32 || v.Type == bsonx.TypeInt64 }

func checkBit(operand bsonx.Value) error {
	valid := operand.Type == bsonx.TypeDocument && bsonx.Len(operand.Data) > 0
	for name, v := range bsonx.Fields(bsonx.Nested(operand)) {
		valid = valid && (name == "and" || name == "or" || name == "xor") && isInteger(v)
	}
	if !valid {
		return badValue("The $bit modifier takes a document of 'and', 'or' and 'xor', each with an int or a long")
	}
	return nil
}

func (m *modifier) bit(old bsonx.Value, at *place) (bsonx.Value, error) {
	if old.Type != bsonx.TypeMissing && !isInteger(old) {
		return old, badValue("Cannot apply $bit to the field '%s' of non-integral type %s", at.path(), bsonx.TypeName(old.Type))
	}
	bits, _ := bsonx.Int(old)
	long := old.Type == bsonx.TypeInt64
	for name, v := range bsonx.Fields(m.operand.Data) {
		long = long || v.Type == bsonx.TypeInt64
		switch mask, _ := bsonx.Int(v); name {
		case "and":
			bits &= mask
		case "or":
			bits |= mask
		default:
			bits ^= mask
		}
	}
	if long {
		return bsonx.Int64(bits), nil
	}
	return bsonx.Int32(int32(bits)), nil
}

func (a *applier) rename(from string, old bsonx.Value, at *place) (bsonx.Value, error) {
	v, err := a.source(from)
	switch {
	case v.Type == bsonx.TypeMissing:
		return old, err
	case a.arrays > 0:
		return old, badValue("The destination field cannot be an array element: '%s'", at.path())
	}
	return v, nil
}

// source returns the value that a $rename moves, or a missing one.
func (a *applier) source(path string) (bsonx.Value, error) {
	v, inArray := bsonx.Document(a.root), false
	for step := range strings.SplitSeq(path, ".") {
		if v.Type != bsonx.TypeDocument && (v.Type != bsonx.TypeArray || !order.IsPosition(step)) {
			return bsonx.Value{}, errs.New(mongo.PathNotViable, "cannot use the part (%s of %s) to traverse the element", step, path)
		}
		inArray = inArray || v.Type == bsonx.TypeArray
		if v = bsonx.Get(v.Data, step); v.Type == bsonx.TypeMissing {
			return v, nil
		}
	}
	if inArray {
		return bsonx.Value{}, badValue("The source field cannot be an array element: '%s'", path)
	}
	return v, nil
}
