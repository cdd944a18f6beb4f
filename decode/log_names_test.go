package decode

import (
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/decode/internal/logtext"
)

func TestAMemberHasItsNameBeforeItLogsIt(t *testing.T) {
	member := func(self, between string) string {
		return logStart(0) + between + logLine(5, 21392, 0, `"config":{"_id":"rs0"}`) + logLine(5, 21393, 0, `"hostAndPort":"`+self+`"`)
	}
	const story = "started a.example:27017, started b.example:27017"
	first, tooLong := member("a.example:27017", ""), strings.Repeat("x", 5*logtext.MaxEntry)+"\n"
	readLogs(t, "a.log", first, "b.log", member("b.example:27017", "")).wantStory(t, story, "no-mongodb-traffic")
	readLogs(t, "a.log", first, "b.log", member("b.example:27017", tooLong)).wantStory(t, story, "no-mongodb-traffic")
}
