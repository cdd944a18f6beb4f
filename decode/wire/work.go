package wire

import "time"

// Work is what a server's log says of a slow operation.
type Work struct {
	// Plan is the plan's summary, such as "COLLSCAN" or "IXSCAN { status: 1 }".
	Plan string
	// Statement is the position of the one statement of a batch that the plan and the counts are of.
	Statement int
	// Returned counts the documents that were returned, matched or deleted.
	KeysExamined, DocsExamined, Returned int64
	// Sorted is set if it sorted in memory.
	Sorted         bool
	WriteConflicts int64
	// LockWait is the time spent waiting for locks and prepared transactions, RemoteWait for shards,
	// and ReplicationWait for the write concern or flow control.
	LockWait, RemoteWait, ReplicationWait time.Duration
}

// Search is how a server found the documents of one operation.
type Search struct {
	// Known is set if it searched, and MongoDB would have done so in the same way.
	Known bool
	// Scan is set if no index narrowed the search.
	Scan     bool
	Examined int64
}

// Search counts index keys or documents as examined, whichever are more.
func (w *Work) Search() Search {
	return Search{Known: w.Plan != "", Scan: w.Plan == "COLLSCAN", Examined: max(w.KeysExamined, w.DocsExamined)}
}

// InLog reports whether a server's log shows the connection, alone or beside a capture, and so tells the [Work] of its slow operations.
func (c *Conn) InLog() bool { return c.Logged() || c.Log.Number != 0 }

// Scanned is how many documents a collection scan went through. It is 0 for another plan, and for nil.
func (w *Work) Scanned() int64 {
	if w == nil || w.Plan != "COLLSCAN" {
		return 0
	}
	return w.DocsExamined
}
