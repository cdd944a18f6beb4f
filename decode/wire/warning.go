package wire

// SkippedEvidence is the code of the warning for a file that could not be read and may have held traffic or a log.
const SkippedEvidence = "skipped-evidence"

// Warning says what could not be read, kept or replayed, and what to do about it.
type Warning struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}
