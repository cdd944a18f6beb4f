// Package errs is the bundled server's errors, with MongoDB's codes.
package errs

import (
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Error is a failure that a client is told about.
type Error struct {
	Code    mongo.Code
	Message string
	// Unsupported names a feature that MongoDB has and this server lacks.
	Unsupported string
	// OutOfMemory is set where the cause is, or may be, the server's memory limit, which MongoDB would not have had.
	OutOfMemory bool
	// Extra holds further fields of the reply, such as keyValue or errInfo.
	Extra bsoncore.Document
}

func (e *Error) Error() string { return e.Message }

// New returns an error with a code. MongoDB's unnamed Location codes are given as numbers.
func New(code mongo.Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// OutOfMemory returns the error for something that does not fit into the server's memory limit.
func OutOfMemory(what string) error {
	return &Error{Code: mongo.ExceededMemoryLimit, Message: "the server's memory limit leaves no room for " + what, OutOfMemory: true}
}

// Unsupported returns the error for a feature that MongoDB has and this server lacks.
func Unsupported(feature string) error {
	return &Error{Code: mongo.CommandNotSupported, Message: "the bundled server does not support " + feature, Unsupported: feature}
}

// CodeOf returns an error's code, and 0 for nil or an error without one.
func CodeOf(err error) mongo.Code {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Code
	}
	return 0
}
