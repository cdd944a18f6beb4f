package dump

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/dump/journal"
)

// IsPart reports whether a file is named as those of a dump directory or a data directory are.
func IsPart(path string) bool {
	name := filepath.Base(path)
	_, suffix := splitName(name)
	_, segment := journal.Number(name)
	return suffix != "" || segment || strings.HasSuffix(name, poppySuffix) ||
		slices.Contains([]string{"prelude.json", "prelude.json.gz", manifestName, lockName}, name)
}
