package wire

// Warning says what could not be read, kept or replayed, and what to do about it.
type Warning struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}
