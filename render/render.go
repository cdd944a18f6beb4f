// Package render writes results for people and programs: as terminal tables,
// JSON, Markdown and HTML.
//
// Each kind of result is laid out once, as a page of headings, paragraphs and
// tables, and each format draws any page. Text is escaped where it is drawn, so
// a layout cannot let captured text through as markup.
package render

import (
	"encoding/json"
	"io"
	"path/filepath"
	"strings"
)

// Format is an output format, by its name on the command line.
type Format string

// The formats.
const (
	Table     Format = "table"
	JSON      Format = "json"
	JSONLines Format = "jsonl"
	CSV       Format = "csv"
	HTML      Format = "html"
	Markdown  Format = "markdown"
)

// FormatOf returns the format that a file name suggests, which may be no known one.
func FormatOf(path string) Format {
	switch extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), ".")); extension {
	case "md":
		return Markdown
	case "htm":
		return HTML
	case "ndjson":
		return JSONLines
	default:
		return Format(extension)
	}
}

// PassedAround reports whether the format is made for sharing, and so is redacted by default.
func (f Format) PassedAround() bool { return f == HTML || f == Markdown }

// Style is how to render a result.
type Style struct {
	Format Format
	Color  bool
	// Redacted says that the result's values are pseudonyms.
	Redacted bool
}

// writeJSON writes a result as indented JSON.
func writeJSON[T any](w io.Writer, result T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}
