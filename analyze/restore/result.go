package restore

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
)

// Result is what a check found. Its lists are never nil.
type Result struct {
	Version int `json:"version"`
	// Expected is nil when one side was audited alone.
	Expected *Side `json:"expected"`
	Actual   Side  `json:"actual"`
	// Findings are sorted with the most severe first. A loss has severity error.
	Findings    []Finding    `json:"findings"`
	Members     []Member     `json:"members"`
	Collections []Collection `json:"collections"`
	// Notes say what was not looked at, and why.
	Notes []string `json:"notes"`
	// Unfinished says why part of what was asked for could not be judged.
	Unfinished string `json:"unfinished,omitempty"`
	// Maps names the documents whose keys are data, for whoever redacts the result.
	Maps captured.Maps `json:"-"`
	// Redactable is set if the check was made with [Options.Redacted].
	Redactable bool `json:"-"`
}

// Side names an input. A URI is given without its credentials.
type Side struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
}

// Member is one server of the deployment that was checked.
type Member struct {
	Address string `json:"address"`
	// State is a replica-set state such as PRIMARY or STARTUP2, or else STANDALONE, MONGOS or UNREACHABLE.
	State string `json:"state"`
	// TTLMonitor is nil where the member would not say whether it is on.
	TTLMonitor *bool `json:"ttl_monitor"`
}

// Kind is a kind of finding.
type Kind string

// The kinds of finding.
const (
	memberUnhealthy    Kind = "member-unhealthy"
	memberLagging      Kind = "member-lagging"
	noIndexDefinitions Kind = "no-index-definitions"
	collectionMissing  Kind = "collection-missing"
	collectionExtra    Kind = "collection-extra"
	optionChanged      Kind = "option-changed"
	indexMissing       Kind = "index-missing"
	indexChanged       Kind = "index-changed"
	indexBuilding      Kind = "index-building"
	indexExtra         Kind = "index-extra"
	ttlOptionType      Kind = "ttl-option-type"
	ttlMonitorOff      Kind = "ttl-monitor-off"
	documentsMissing   Kind = "documents-missing"
	documentsChanged   Kind = "documents-changed"
	documentsExtra     Kind = "documents-extra"
	fieldOrder         Kind = "field-order"
	userMissing        Kind = "user-missing"
	userChanged        Kind = "user-changed"
	roleMissing        Kind = "role-missing"
	roleChanged        Kind = "role-changed"
	unrestorable       Kind = "unrestorable"
)

// Finding is one difference or fault.
type Finding struct {
	Kind      Kind             `json:"kind"`
	Severity  finding.Severity `json:"severity"`
	Namespace string           `json:"namespace,omitempty"`
	Index     string           `json:"index,omitempty" captured:"index"`
	// Members are the servers on which it holds, or behind mongos the shards.
	Members []string `json:"members"`
	Summary string   `json:"summary"`
	// Values are the settings or ids that the summary speaks of.
	Values []finding.Value `json:"values"`
	// Fix is a line for mongosh, and Caution what to know before running it.
	Fix     string `json:"fix,omitempty"`
	Caution string `json:"caution,omitempty"`
}

// Collection is one collection on one member, beside what was expected.
type Collection struct {
	Namespace string `json:"namespace"`
	Member    string `json:"member,omitempty"`
	Expected  Totals `json:"expected"`
	Actual    Totals `json:"actual"`
	TTLs      []TTL  `json:"ttls"`
	// Content is set when the documents were compared.
	Content *Content `json:"content,omitempty"`
	// KeyPatterns are those of its indexes on both sides. They tell redaction which parts of an index's name are field paths.
	KeyPatterns []string `json:"-"`
}

// Totals describes a collection on one side. What is unknown is nil.
type Totals struct {
	Documents *int64 `json:"documents"`
	// Estimated is set when Documents comes from the server's metadata.
	Estimated bool `json:"estimated"`
	// Live counts the documents that have not expired. It is set where some can expire and the sides were compared.
	Live *int64 `json:"live,omitempty"`
	// Indexes leaves out the one on _id.
	Indexes *int `json:"indexes"`
	// Hash depends on neither the order of documents nor that of their fields.
	Hash string `json:"hash,omitempty"`
}

// TTL is a TTL index that the collection has or should have.
type TTL struct {
	Index   string `json:"index"`
	Field   string `json:"field"`
	Seconds int64  `json:"expire_after_seconds"`
	// Type is the BSON type of expireAfterSeconds.
	Type string `json:"type"`
	// Present is nil where the actual side's indexes are not known.
	Present *bool `json:"present"`
	// Overdue counts the documents past their expiry. It is nil if they were not read.
	Overdue *int64 `json:"overdue"`
	// Oldest is the date in the one that is most overdue, and OldestSeconds by how much.
	Oldest        captured.Value `json:"oldest,omitzero"`
	OldestSeconds int64          `json:"oldest_overdue_seconds,omitempty"`
}

// Content counts documents by how they compare.
type Content struct {
	Same int64 `json:"same"`
	// Reordered have the same data in another field order.
	Reordered int64 `json:"reordered"`
	Changed   int64 `json:"changed"`
	Missing   int64 `json:"missing"`
	// Expired are missing too, but past their TTL or beyond the collection's cap, so no loss.
	Expired int64 `json:"expired"`
	Extra   int64 `json:"extra"`
}

// AtLeast counts the findings of a severity or worse.
func (r *Result) AtLeast(severity finding.Severity) int {
	n := 0
	for _, f := range r.Findings {
		if f.Severity.Rank() >= severity.Rank() {
			n++
		}
	}
	return n
}

func (r *Result) note(sentence string) {
	if !slices.Contains(r.Notes, sentence) {
		r.Notes = append(r.Notes, sentence)
	}
}
