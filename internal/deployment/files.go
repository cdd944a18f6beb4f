package deployment

import (
	"net/url"
	"os"
	"strings"
)

// Files lists the files that a URI's options name, such as its tlsCAFile.
func Files(uri string) (files []string) {
	if name, ok := strings.CutPrefix(uri, "env:"); ok {
		uri = os.Getenv(name)
	}
	_, query, _ := strings.Cut(uri, "?")
	// Drivers also take a semicolon between options. Parse reports those that are malformed.
	options, _ := url.ParseQuery(strings.ReplaceAll(query, ";", "&"))
	for name, values := range options {
		if strings.HasSuffix(strings.ToLower(name), "file") {
			files = append(files, values...)
		}
	}
	return files
}
