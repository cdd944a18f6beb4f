// Package settings holds what a user decides about a replay. Each stage reads the part that concerns it.
package settings

import (
	"cmp"
	"time"
)

// DefaultTimeout is how much longer than the recorded server a deployment may take to reply.
const DefaultTimeout = time.Minute

// Settings adjust a replay. The zero value replays on the bundled server. With only a Target,
// it sends only reads, as fast as it can, in an order that gives repeatable results.
type Settings struct {
	// Target is the URI of a deployment, or env:NAME for the URI in a variable. Empty means the bundled server.
	Target string
	// Dump is the path of a dump with the state before the capture, or with an oplog that ends during it. It belongs
	// to the first recorded deployment that is used. The target must not have its collections.
	Dump string
	// Ignore lists paths of reply fields that do not count.
	Ignore []string
	// Shard and Shards replay the Shard-th of that many parts, counting from 1. Each client lies wholly in one part.
	Shard, Shards int
	// DryRun sends nothing, and reports what would be sent.
	DryRun bool
	// MaxMemory bounds, in bytes, what the bundled servers of all deployments hold together. Replay forgets the coldest documents to stay
	// within it. It stops with a warning where that is not enough, or at the start if the dump does not fit. 0 is no limit.
	MaxMemory int64
	// SaveStart is a directory, new or empty, for a dump of the starting data that the bundled server learns from the capture.
	SaveStart string

	// The rest apply to a deployment only.

	// Against is the URI of a second deployment, in the same forms as Target. It is sent all that
	// Target is, in the same order, and its replies are compared with Target's and not with the recorded ones.
	Against string
	// Speed is the multiple of the recorded pace. 0 is as fast as possible.
	Speed float64
	// StartAt is when the first request is due. By default, and once it is past, that is at once.
	StartAt time.Time
	// ConnectionOrder keeps only the order within each connection, session and cursor.
	// Otherwise a request waits for all that had finished before it began.
	ConnectionOrder bool
	// Timeout replaces [DefaultTimeout].
	Timeout time.Duration
	// AllowWrites sends writes, and AllowDrop with it sends drops as well,
	// and the writes that replace a collection or have the server trim one.
	AllowWrites, AllowDrop bool
	// AllowRecordedTarget accepts a target that is one of the capture's own servers.
	AllowRecordedTarget bool
	// MapDB gives recorded databases other names on the target.
	MapDB map[string]string
}

// Remote reports whether the target is a deployment.
func (s *Settings) Remote() bool { return s.Target != "" }

// Mapped is the target's name for a recorded database.
func (s *Settings) Mapped(db string) string { return cmp.Or(s.MapDB[db], db) }
