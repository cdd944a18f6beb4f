package main

import (
	"runtime/debug"
	"testing"
)

func TestVersionNamesTheCommit(t *testing.T) {
	const revision, untagged = "0123456789abcdef0123456789abcdef01234567", "v0.0.0-20260301120000-0123456789ab"
	for _, tc := range []struct{ release, module, revision, modified, want string }{
		{"", untagged, revision, "false", "devel (commit 0123456789ab)"},
		{"", untagged + "+dirty", revision, "true", "devel (commit 0123456789ab, with local changes)"},
		{"", "v1.2.3", revision, "false", "v1.2.3 (commit 0123456789ab)"},
		{"", "v1.2.3+dirty", revision, "true", "v1.2.3 (commit 0123456789ab, with local changes)"},
		{"1.2.3", untagged, revision, "false", "1.2.3 (commit 0123456789ab)"},
		{"", "(devel)", revision, "false", "devel (commit 0123456789ab)"},
		{"", untagged, "", "", untagged},
		{"", "", "", "", "(devel)"},
	} {
		info := &debug.BuildInfo{
			Main:     debug.Module{Version: tc.module},
			Settings: []debug.BuildSetting{{Key: "vcs.revision", Value: tc.revision}, {Key: "vcs.modified", Value: tc.modified}},
		}
		if got := describeBuild(tc.release, info); got != tc.want {
			t.Errorf("%+v: got %q", tc, got)
		}
	}
}
