package decode

import "testing"

func TestAMemberHasItsNameBeforeItLogsIt(t *testing.T) {
	member := func(self string) string {
		return logStart(0) + logLine(5, 21392, 0, `"config":{"_id":"rs0"}`) + logLine(5, 21393, 0, `"hostAndPort":"`+self+`"`)
	}
	readLogs(t, "a.log", member("a.example:27017"), "b.log", member("b.example:27017")).
		wantStory(t, "started a.example:27017, started b.example:27017", "no-mongodb-traffic")
}
