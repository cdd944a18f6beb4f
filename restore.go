package mongosleuth

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/restore"
)

// RestoreOptions say how closely [CheckRestore] looks.
type RestoreOptions struct {
	// Input applies to a side that is a capture. The namespaces of its selection apply to every side.
	Input
	// Scan reads a deployment's documents, to count the overdue among them.
	Scan bool
	// Hash compares the documents themselves. It implies Scan.
	Hash bool
	// Timeout limits the time spent counting and reading the documents of each member. 0 is five minutes.
	Timeout time.Duration
	// Redactable prepares the result for redaction, which [Render] refuses otherwise.
	Redactable bool
}

// CheckRestore compares what a restore should have brought back with what is there. Each
// side is a dump, a URI or a capture. If expected is empty, actual is audited alone.
func CheckRestore(ctx context.Context, expected, actual string, options RestoreOptions) (*restore.Result, error) {
	in := forJob(options.Input)
	result, err := restore.Check(ctx, expected, actual, restore.Options{
		Scan: options.Scan, Hash: options.Hash, Timeout: options.Timeout, Namespaces: in.Selection.Namespaces, Redacted: options.Redactable,
		Stdin: in.Stdin,
		Analyze: func(path string, stdin io.Reader) (*analyze.Report, error) {
			in.Stdin = stdin
			return analyzeFiles(ctx, []string{path}, AnalysisOptions{Input: in, NoReplay: true})
		},
	})
	return result, cmp.Or(interruption(ctx), err)
}
