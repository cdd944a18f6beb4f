package main

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/words"
)

// version is set by the release script.
var version string

func buildVersion() string {
	info, _ := debug.ReadBuildInfo()
	return describeBuild(version, cmp.Or(info, new(debug.BuildInfo)))
}

// describeBuild gives the release or else the module's version, and the commit. Go records
// that in go build and go install within a clone, and in go run only with -buildvcs=true.
func describeBuild(release string, info *debug.BuildInfo) string {
	var commit string
	var modified bool
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			commit = fmt.Sprintf("%.12s", setting.Value)
		case "vcs.modified":
			modified = setting.Value == "true"
		}
	}
	name := cmp.Or(release, strings.TrimSuffix(info.Main.Version, "+dirty"), "(devel)")
	if commit == "" {
		return name
	}
	// Where a commit has no tag, Go makes up a version that ends with it.
	if name == "(devel)" || strings.HasSuffix(name, commit) {
		name = "devel"
	}
	return fmt.Sprintf("%s (commit %s%s)", name, commit, words.When(modified, ", with local changes"))
}
