package shape

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/fieldname"
)

// Rename returns a generalized shape with other names for the collections that its stages read and write.
func Rename(shape string, rename func(collection string) string) string {
	if !strings.HasPrefix(shape, "aggregate ") {
		return shape
	}
	changed := false
	g := generalizer{maps: new(fieldname.Maps), rename: func(collection string) string {
		renamed := rename(collection)
		changed = changed || renamed != collection
		return renamed
	}}
	renamed := g.shape(shape)
	if !changed {
		return shape
	}
	return renamed
}
