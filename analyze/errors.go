package analyze

import (
	"cmp"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

const maxClientErrors = 10_000

// ClientError counts the times that one client got one error for one command and namespace.
type ClientError struct {
	ErrorCount
	// Client is an address without a port.
	Client      string    `json:"client"`
	Application string    `json:"application"`
	First       time.Time `json:"first"`
	Last        time.Time `json:"last"`
}

// errorTally counts the selected errors that reached an application.
type errorTally struct {
	rows *bounded.Table[clientErrorKey, *ClientError]
}

type clientErrorKey struct {
	client *history.Client
	// older is set for a connection older than the input, whose client may come to light later.
	older   *history.Conn
	code    mongo.Code
	command string
	ns      mongo.Namespace
}

func newErrorTally() errorTally {
	return errorTally{bounded.New[clientErrorKey, *ClientError](maxClientErrors)}
}

func (t errorTally) ended(op *history.Op, a Activity) {
	if a.Errors == 0 || op.Conn().Internal() || staysInDriver(op) {
		return
	}
	at, command := op.Replied().Time.UTC(), op.Command().Name
	key := clientErrorKey{client: op.Conn().Client(), code: op.Code(), command: command, ns: op.Namespace()}
	if op.Conn().Nameless() {
		key.older = op.Conn()
	}
	row := t.rows.Ensure(key, func() *ClientError {
		name := bounded.Clip(words.ErrorName(op.Failure()))
		return &ClientError{ErrorCount: ErrorCount{Code: int32(op.Code()), Name: name, Command: command, Namespace: op.Namespace().String()}, First: at}
	})
	row.Count++
	row.Last = rule.Later(row.Last, at)
}

// staysInDriver reports whether an error answers something that a driver does of its own accord, and keeps to itself.
func staysInDriver(op *history.Op) bool {
	switch command := op.Command(); {
	case command.Class == mongo.ClassLogin || op.Login().Failed:
		return false
	case command.Name == "abortTransaction", command.Name == "atlasVersion": // MongoDB's tools ask each server whether it is Atlas.
		return true
	case command.Name == "getMore":
		return op.Code() == mongo.CursorKilled && op.Cursor() != nil && op.Cursor().Killed()
	default:
		return command.Has(mongo.Housekeeping)
	}
}

func (t errorTally) fill(report *Report) {
	// Older connections share the row of their client, and so do clients that differ only in their drivers.
	places := map[ClientError]int{}
	for key, row := range t.rows.All() {
		if key.older != nil {
			key.client = key.older.Owner()
		}
		named := ClientError{ErrorCount: row.ErrorCount, Client: key.client.Address().String(), Application: key.client.Application()}
		named.Count = 0
		i, seen := places[named]
		if !seen {
			i, places[named] = len(report.ClientErrors), len(report.ClientErrors)
			report.ClientErrors = append(report.ClientErrors, named)
		}
		sum := &report.ClientErrors[i]
		if !seen || row.First.Before(sum.First) {
			sum.First = row.First
		}
		sum.Count, sum.Last = sum.Count+row.Count, rule.Later(sum.Last, row.Last)
	}
	slices.SortFunc(report.ClientErrors, func(a, b ClientError) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), a.First.Compare(b.First), cmp.Compare(a.Code, b.Code), cmp.Compare(a.Namespace, b.Namespace),
			cmp.Compare(a.Command, b.Command), cmp.Compare(a.Client, b.Client), cmp.Compare(a.Application, b.Application))
	})
}
