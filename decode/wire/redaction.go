package wire

// Redaction says what has been replaced by pseudonyms in a capture.
type Redaction uint8

// The levels, each of which includes the one before.
const (
	NotRedacted Redaction = iota
	// ValuesRedacted is values, and the field names that are data.
	ValuesRedacted
	// NamesRedacted is also the names of databases, collections, fields, users, applications and hosts, and addresses.
	NamesRedacted
)
