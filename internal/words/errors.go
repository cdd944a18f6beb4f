package words

import "github.com/mongosleuth/mongosleuth/internal/mongo"

// ErrorName is the server's name for an error, or MongoDB's name for its code. It is empty for an error without either.
func ErrorName(e mongo.Error) string {
	if e.Name == "" && e.Code != 0 {
		return e.Code.Name()
	}
	return e.Name
}
