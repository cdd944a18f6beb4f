package feed

import (
	"context"
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/dump"
)

// ReadBeside is [Read] for a job that starts from the dump at a path, which may be empty.
// It refuses a redacted capture beside a dump of real data.
func ReadBeside(
	ctx context.Context, path string, in Input, files []string, mode decode.Options, consume func(events []wire.Event, read func() decode.Summary) error,
) (decode.Summary, error) {
	unchecked := path != ""
	return Read(ctx, in, files, mode, func(events []wire.Event, read func() decode.Summary) error {
		if unchecked && slices.ContainsFunc(events, func(e wire.Event) bool { return e.Conn != nil && e.Conn.Redacted != wire.NotRedacted }) {
			unchecked = false
			if d, err := dump.Open(path); err == nil && !d.Learned() {
				return fmt.Errorf("the capture is redacted, so its documents are not those of the dump %s: leave out --dump, or make one with replay --save-start", path)
			}
		}
		return consume(events, read)
	})
}
