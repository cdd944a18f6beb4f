package expr

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

const (
	// maxValueSize limits the bytes of any value that is computed, and of one operator's arguments together.
	maxValueSize = 100 << 20
	// maxHeld limits the bytes of the values that nested operators hold at one
	// time, and of the constants that one command computes ahead.
	maxHeld = 256 << 20
	// minValueSize is allowed under any limit, so that every stored document can pass through a pipeline.
	minValueSize = bsonx.MaxSize + 1<<20
)

// Limit is the bytes that one command may take while it runs. Zero leaves only the fixed limits.
type Limit int

// Check refuses something that takes more than the limit. what names it for the client.
func (l Limit) Check(size int, what string) error {
	if l > 0 && size > int(l) {
		return errs.OutOfMemory(what)
	}
	return nil
}

// CheckSize refuses a computed value that is too large. It gets only a part of
// the limit, since operators take several times their operands' size.
func (l Limit) CheckSize(size int) error {
	switch {
	case size <= minValueSize:
		return nil
	case size > maxValueSize:
		return errs.New(mongo.ExceededMemoryLimit, "a computed value would exceed the limit of %d MiB", maxValueSize>>20)
	}
	return l.Check(8*size, "a computed value")
}

func (l Limit) checkHeld(size int) error {
	switch {
	case size <= 2*minValueSize:
		return nil
	case size > maxHeld:
		return errs.New(mongo.ExceededMemoryLimit, "the values of expressions would exceed the limit of %d MiB in all", maxHeld>>20)
	}
	return l.Check(4*size, "the values of expressions")
}
