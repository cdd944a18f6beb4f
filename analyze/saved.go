package analyze

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// IsReport reports whether head, the first few kilobytes of a file, begins a
// saved report and not a capture or a server log.
func IsReport(head []byte) bool {
	decoder := json.NewDecoder(asUTF8(bytes.NewReader(head)))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return false
	}
	// A tool such as jq may have sorted the fields.
	first, _ := decoder.Token()
	value, _ := decoder.Token()
	_, number := value.(float64)
	return first == "version" && number || first == "capture" && value == json.Delim('{')
}

// ReadReport reads a report that was saved as JSON by this or an earlier release.
func ReadReport(r io.Reader) (*Report, error) {
	var report Report
	if err := json.NewDecoder(asUTF8(r)).Decode(&report); err != nil {
		return nil, fmt.Errorf("not a whole report of analyze or replay: %w", err)
	}
	switch {
	case report.Version > ReportVersion:
		return nil, fmt.Errorf("the report has format version %d, and this release reads up to %d: upgrade mongosleuth", report.Version, ReportVersion)
	case report.Version < 1 || report.Commands == nil:
		return nil, fmt.Errorf("not a report of analyze or replay: it lacks the field %q or %q", "version", "commands")
	}
	return &report, nil
}

// asUTF8 follows a byte-order mark, which PowerShell and Windows editors add.
func asUTF8(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// inFixedOrder sorts a list by its JSON and leaves out repeats, so that it does not depend on the order of tests.
func inFixedOrder[T any](list []T) []T {
	byText := make(map[string]T, len(list))
	for _, value := range list {
		text, _ := json.Marshal(value) // The types of a report always can be.
		byText[string(text)] = value
	}
	list = list[:0]
	for _, text := range slices.Sorted(maps.Keys(byText)) {
		list = append(list, byText[text])
	}
	return list
}
