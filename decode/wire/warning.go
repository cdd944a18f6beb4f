package wire

// These are the codes of the warnings after which no gate passes.
const (
	// SkippedEvidence is for a file that could not be read and may have held traffic or a log.
	SkippedEvidence = "skipped-evidence"
	// TangledLog is for entries that could not be put in order or given to their servers.
	TangledLog = "tangled-log"
)

// Warning says what could not be read, kept or replayed, and what to do about it.
type Warning struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}
