package analyze

// ChangeKind is a way in which one run can be worse than another. It is the key "change" of an [Acceptance].
type ChangeKind string

// The kinds of change.
const (
	MoreCalls       ChangeKind = "calls"
	MoreDocuments   ChangeKind = "documents"
	MoreBytes       ChangeKind = "bytes"
	NewScan         ChangeKind = "scan"
	CostlyShape     ChangeKind = "time"
	WeakerIndex     ChangeKind = "index"
	WeakerValidator ChangeKind = "validator"
	MoreErrors      ChangeKind = "error"
	OtherReply      ChangeKind = "reply"
	Slower          ChangeKind = "latency"
)
