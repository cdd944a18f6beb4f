package analyze

import (
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// ReportVersion is the version of the report format. Fields are added without changing it.
const ReportVersion = 1

// ReportRevision rises when fields that a comparison needs are added. Revision 1
// brought the work of each shape, the schema of each collection and the answers of a replay.
const ReportRevision = 1

// Report is the result of an analysis. It round-trips through JSON, its lists
// are never nil, and the same input gives the same report.
type Report struct {
	Version int `json:"version"`
	// Revision tells a field that is empty from one that the report is too old to have.
	Revision int     `json:"revision"`
	Capture  Capture `json:"capture"`
	// Commands counts requests by command name.
	Commands map[string]int64 `json:"commands"`
	Warnings []wire.Warning   `json:"warnings"`
	Rules    []RuleStatus     `json:"rules"`
	// Findings are sorted with the most severe first.
	Findings  []finding.Finding `json:"findings"`
	Replay    Replay            `json:"replay"`
	Incidents []Incident        `json:"incidents"`
	// Rehearsal is empty unless the bundled server has staged faults.
	Rehearsal []Staged     `json:"rehearsal,omitempty"`
	Clients   []Client     `json:"clients"`
	Servers   []Server     `json:"servers"`
	Errors    []ErrorCount `json:"errors"`
	// ClientErrors are the errors that reached applications, with the most frequent first.
	ClientErrors []ClientError `json:"client_errors"`
	Collections  []Collection  `json:"collections"`
	// Shapes are sorted with the most total time first.
	Shapes []Shape `json:"shapes"`
	Series Series  `json:"series"`
	// Maps names the documents whose keys are data, for whoever redacts the report.
	Maps captured.Maps `json:"maps,omitzero"`
}

// newReport returns a report whose lists are empty, not nil.
func newReport(capture Capture, warnings []wire.Warning) *Report {
	capture.Files = append([]string{}, capture.Files...)
	return &Report{
		Version: ReportVersion, Revision: ReportRevision, Capture: capture, Commands: map[string]int64{}, Warnings: append([]wire.Warning{}, warnings...),
		Rules: []RuleStatus{}, Findings: []finding.Finding{}, Incidents: []Incident{}, Clients: []Client{},
		Servers: []Server{}, Errors: []ErrorCount{}, ClientErrors: []ClientError{}, Collections: []Collection{}, Series: new(seriesTally).describe(),
	}
}

// Capture describes the input as a whole, whatever was selected from it.
type Capture struct {
	// Files are the inputs as the user named them.
	Files    []string  `json:"files"`
	Start    time.Time `json:"start"`
	End      time.Time `json:"end"`
	Packets  int64     `json:"packets"`
	Messages int64     `json:"messages"`
	// LogEntries counts the lines of server logs.
	LogEntries int64 `json:"log_entries,omitempty"`
	// Connections counts those that carry MongoDB messages.
	Connections int64 `json:"connections"`
}

// Status says how far a rule could be checked.
type Status string

// The statuses. Only under Checked does the absence of a finding mean health.
const (
	Checked   Status = "checked"
	Partial   Status = "partial"
	Unchecked Status = "unchecked"
)

// RuleStatus says how far one rule could be checked, and otherwise why not and what would help.
type RuleStatus struct {
	Rule   string `json:"rule"`
	Status Status `json:"status"`
	Reason string `json:"reason"`
	Remedy string `json:"remedy"`
}

// Incident is one line of the incident timeline.
type Incident struct {
	Time time.Time `json:"time"`
	// Kind is "restart", "election", "restore", "index-build", "change", "rehearsal" or "finding".
	Kind   string `json:"kind"`
	Server string `json:"server,omitempty"`
	Text   string `json:"text"`
	File   string `json:"file"`
	Frame  int64  `json:"frame"`
	// Namespace and Index are what a change alters.
	Namespace string `json:"namespace,omitempty"`
	Index     string `json:"index,omitempty" captured:"index"`
	// Finding is the ID of the finding that the line belongs to.
	Finding string `json:"finding,omitempty"`
}

// Activity counts what a client did, or what a server was asked to do.
type Activity struct {
	Connections int64 `json:"connections"`
	// NewConnections leaves out those older than the input.
	NewConnections int64 `json:"new_connections"`
	// PeakConnections is the most that were open at once.
	PeakConnections int64 `json:"peak_connections"`
	Operations      int64 `json:"operations"`
	Errors          int64 `json:"errors"`
	Logins          int64 `json:"logins"`
	FailedLogins    int64 `json:"failed_logins"`
}

// Client is one application and driver at one address. Behind NAT that can be many processes.
type Client struct {
	Address       string `json:"address"`
	Application   string `json:"application"`
	Driver        string `json:"driver"`
	DriverVersion string `json:"driver_version"`
	Activity
}

// Server is one address that clients connected to.
type Server struct {
	Address string `json:"address"`
	// Role is the last one seen: "primary", "secondary", "arbiter",
	// "recovering", "standalone", "mongos", or empty if no reply told.
	Role       string `json:"role"`
	ReplicaSet string `json:"replica_set"`
	Activity
	// Totals sums, rule by rule, the findings that name this server.
	Totals []Total `json:"totals"`
}

// Total is the sum of one rule's findings.
type Total struct {
	Rule      string  `json:"rule"`
	Findings  int     `json:"findings"`
	Count     int64   `json:"count"`
	PerSecond float64 `json:"per_second"`
}

// ErrorCount counts the replies that carried one error code.
type ErrorCount struct {
	Code int32 `json:"code"`
	// Name is the server's name for the code, if it gave one.
	Name      string `json:"name"`
	Command   string `json:"command"`
	Namespace string `json:"namespace"`
	Count     int64  `json:"count"`
}

// Basis says how a fact about a collection is known.
type Basis string

// The bases.
const (
	// Observed is what recorded replies show.
	Observed Basis = "observed"
	// FromDump is what the dump given as the starting state holds.
	FromDump Basis = "dump"
	// Simulated is what the bundled server holds after replay.
	Simulated Basis = "simulated"
)

// Collection is a collection's state at the end of the input.
type Collection struct {
	Namespace  string `json:"namespace"`
	Operations int64  `json:"operations"`
	// Dropped is set when it was dropped and not seen again.
	Dropped bool `json:"dropped"`
	// Observed is what the recording shows. Expected is what there should be:
	// the state after replay, and the indexes declared and never dropped.
	Observed CollectionState `json:"observed"`
	Expected CollectionState `json:"expected"`
	Schema   Schema          `json:"schema"`
}

// CollectionState is one view of a collection.
type CollectionState struct {
	// Documents and Overdue are nil when unknown. Overdue counts documents past their TTL.
	Documents *Count `json:"documents"`
	Overdue   *Count `json:"overdue"`
	// Indexes leaves out the index on _id, which every collection has.
	Indexes []Index `json:"indexes"`
	// IndexesComplete is set when the collection is known to have no other index.
	IndexesComplete bool `json:"indexes_complete"`
}

// Count is a number of documents, with how it is known.
type Count struct {
	Value int64 `json:"value"`
	Basis Basis `json:"basis"`
	// Partial is set on a simulated count if the collection may hold documents that replay never saw.
	Partial bool `json:"partial"`
	// At is when a reply gave the count. The writes acknowledged since are added to it.
	At time.Time `json:"at,omitzero"`
}

// Index describes an index.
type Index struct {
	Name string `json:"name" captured:"index"`
	// Key is the key pattern as mongosh takes it, such as {"customer": 1, "created": -1}.
	Key     string `json:"key"`
	Unique  bool   `json:"unique"`
	Sparse  bool   `json:"sparse"`
	Partial bool   `json:"partial"`
	// ExpireAfterSeconds is set for a TTL index.
	ExpireAfterSeconds *int64 `json:"expire_after_seconds"`
	Basis              Basis  `json:"basis"`
	// Definition is the whole index as it was seen. It is not saved, since a
	// partial filter holds values.
	Definition bsoncore.Document `json:"-"`
}
