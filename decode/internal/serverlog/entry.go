package serverlog

import (
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/decode/internal/logtext"
)

type entry struct{ logtext.Entry }

// conn is the number of the connection whose thread wrote the entry, or 0.
func (e *entry) conn() int64 {
	digits, ok := strings.CutPrefix(e.Thread, "conn")
	if !ok {
		return 0
	}
	number, _ := strconv.ParseInt(digits, 10, 64)
	return number
}
