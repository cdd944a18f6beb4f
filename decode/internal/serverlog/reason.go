package serverlog

import (
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// reasons has the failures that are known by a phrase, in lower case. A cause stands before what it leads to.
var reasons = []struct {
	reason  string
	atStart bool
	phrases []string
}{
	{wire.DiskFull, false, []string{"no space left", "quota exceeded", "not enough space on the disk"}},
	{wire.OutOfMemory, false, []string{"out of memory", "cannot allocate memory", "bad_alloc"}},
	{wire.OutOfFiles, false, []string{"too many open files"}},
	{wire.DiskError, false, []string{"input/output error"}},
	{wire.PortInUse, true, []string{"address already in use", "address in use"}},
	{wire.BadAddress, true, []string{"assign requested address"}},
	{wire.DataInUse, true, []string{"already running"}},
	{wire.NoDataPath, true, []string{"nonexistentpath"}},
	{wire.OpenKeyFile, true, []string{"are too open"}},
	{wire.BadKeyFile, true, []string{"security file", "security key"}},
	{wire.BadCertificate, true, []string{"certificate", "pem key"}},
	{wire.NoAccess, false, []string{"permission denied", "operation not permitted", "read-only file system", "read-only directory"}},
	{wire.WrongVersion, true, []string{"wrong mongod version", "upgrade problem", "version incompatib", "too recent to start", "unsupported wiredtiger file version"}},
	{wire.DamagedData, false, []string{"corrupt", "checksum", "--repair", "wt_try_salvage", "not appear to be a wiredtiger file"}},
	{wire.StoragePanic, false, []string{"wt_panic", "wiredtiger library panic"}},
	{wire.FatalAssertion, false, []string{"fatal assertion", "invariant failure"}},
	{wire.Uncaught, false, []string{"terminate() called"}},
	{wire.FatalSignal, false, []string{"got signal", "invalid access at", "invalid operation at"}},
}

// explain gives the reason of a failure, and the clue that tells it. The last clue is the failure itself.
func explain(clues []clue, starting bool) (string, clue) {
	for _, known := range reasons {
		for _, c := range clues {
			text := strings.ToLower(c.message + " " + c.details)
			if (starting || !known.atStart) && slices.ContainsFunc(known.phrases, func(phrase string) bool { return strings.Contains(text, phrase) }) {
				return known.reason, c
			}
		}
	}
	for _, c := range slices.Backward(clues) {
		if c.severe {
			return c.message, c
		}
	}
	last := clues[len(clues)-1]
	return last.message, last
}
