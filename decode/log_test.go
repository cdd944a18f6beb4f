package decode

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/mongosleuth/mongosleuth/decode/internal/logtext"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/archivetest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

// logLine is an entry as a server writes it, so many seconds into the test.
func logLine(second float64, id, conn int, attr string) string {
	at := packettest.Epoch.Add(time.Duration(second * float64(time.Second))).Format("2006-01-02T15:04:05.000-07:00")
	return fmt.Sprintf(`{"t":{"$date":"%s"},"s":"I",  "c":"NETWORK",  "id":%d,   "ctx":"conn%d","msg":"m","attr":{%s}}`+"\n", at, id, conn, attr)
}

func logStart(second float64) string {
	return logLine(second, 4615611, 0, `"pid":7,"port":27017,"host":"db1"`) + logLine(second, 23016, 0, `"port":27017,"ssl":"off"`)
}

func logRemote(conn int) string { return fmt.Sprintf(`"remote":"10.0.0.5:%d"`, 5000+conn) }

func logOpen(second float64, conn int) string {
	return logLine(second, 22943, 0, fmt.Sprintf(`%s,"connectionId":%d`, logRemote(conn), conn)) +
		logLine(second, 51800, conn, logRemote(conn)+`,"doc":{"application":{"name":"shop"},"driver":{"name":"nodejs","version":"6"}}`)
}

func logLogin(second float64, conn int) string {
	return logLine(second, 20250, conn, `"mechanism":"SCRAM-SHA-256","principalName":"app","authenticationDatabase":"admin",`+logRemote(conn))
}

func logSlow(second float64, conn int, attr string) string {
	return logLine(second, 51803, conn, attr+","+logRemote(conn)+`,"durationMillis":150`)
}

func logEnd(second float64, conn int) string {
	return logLine(second, 22944, conn, fmt.Sprintf(`%s,"connectionId":%d`, logRemote(conn), conn))
}

const slowFind = `"type":"command","ns":"shop.orders","command":{"find":"orders","filter":{"n":1},"$db":"shop"},"planSummary":"COLLSCAN"`

var sampleLog = logStart(0) + logOpen(1, 1) + logLogin(1, 1) + logSlow(2, 1, slowFind) + logEnd(3, 1)

const sampleStory = "started db1:27017, open 1 shop db1:27017, saslStart admin, find shop.orders, closing 1, closed 1"

// story tells the events of logs in a few words each.
func (r result) story() string {
	var words []string
	for _, e := range r.events {
		switch e.Kind {
		case wire.Noticed:
			if e.Notice.Kind >= wire.Configured {
				continue
			}
			word := [...]string{"started", "state", "elected", "sync failed"}[e.Notice.Kind]
			if e.Notice.Again {
				word = "restarted"
			}
			words = append(words, word+" "+wire.ServerName(e.Notice.Server))
		case wire.Opened:
			word := "open"
			if !e.Conn.Logged() {
				word = "capture"
			} else if e.Conn.MidStream {
				word = "join"
			}
			words = append(words, fmt.Sprint(word, " ", e.Conn.Log.Number, " ", e.Conn.Log.Client.Application, " ", wire.ServerName(e.Conn.Server)))
		case wire.Ended:
			words = append(words, e.Exchange.Request.Command+" "+e.Exchange.Request.Namespace())
		case wire.Closing:
			words = append(words, fmt.Sprint("closing ", e.Conn.Log.Number))
		case wire.Closed:
			words = append(words, fmt.Sprint("closed ", e.Conn.Log.Number))
		}
	}
	return strings.Join(strings.Fields(strings.Join(words, ", ")), " ")
}

// readLogs takes names and contents in turn.
func readLogs(t testing.TB, files ...string) result {
	t.Helper()
	dir := t.TempDir()
	for pair := range slices.Chunk(files, 2) {
		if err := os.WriteFile(filepath.Join(dir, pair[0]), []byte(pair[1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return read(t, Options{Logs: true}, dir)
}

func (r result) wantStory(t *testing.T, story, codes string) {
	t.Helper()
	if diff := cmp.Diff(story, r.story()); diff != "" || r.codes() != codes {
		t.Errorf("warnings %v, want %q\n%s", r.Warnings, codes, diff)
	}
}

func eachLine(log string, change func(string) string) string {
	var out strings.Builder
	for line := range strings.Lines(log) {
		out.WriteString(change(strings.TrimSuffix(line, "\n")) + "\n")
	}
	return out.String()
}

func prefixed(prefix, log string) string {
	return eachLine(log, func(line string) string { return prefix + line })
}

func TestLogAsSaved(t *testing.T) {
	crlf := strings.ReplaceAll(sampleLog, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for name, log := range map[string]string{
		"plain":                 sampleLog,
		"gzip":                  archivetest.Gzip(sampleLog),
		"crlf":                  crlf,
		"bom":                   "\ufeff" + sampleLog,
		"utf-16":                utf16,
		"no last newline":       strings.TrimSpace(sampleLog),
		"foreign lines":         "-- Boot 1f --\n" + eachLine(sampleLog, func(line string) string { return line + "\n\n{\"level\":\"info\",\"id\":22944}\nforked {" }),
		"journald":              prefixed("Mar 01 12:00:00 db1 mongod[812]: ", sampleLog),
		"kubectl":               prefixed("[pod/db-0/mongod] 2026-03-01T12:00:00.123456789Z ", sampleLog),
		"compose":               prefixed("db-1  | ", sampleLog),
		"docker's file":         eachLine(sampleLog, func(line string) string { return fmt.Sprintf(`{"log":%q,"stream":"stdout"}`, line+"\n") }),
		"respaced":              strings.ReplaceAll(sampleLog, `":`, `": `),
		"sorted keys":           sortedKeys(sampleLog),
		"newest first":          reversed(sampleLog),
		"an array on one line":  "[" + strings.ReplaceAll(strings.TrimSpace(sampleLog), "\n", ",") + "]",
		"late":                  strings.Repeat("GET /health 200\n", 100_000) + sampleLog,
		"truncated by rotation": strings.Repeat("\x00", 300_000) + sampleLog,
		"another zone":          strings.NewReplacer("T12:", "T14:", "+00:00", "+02:00").Replace(sampleLog),
	} {
		t.Run(name, func(t *testing.T) {
			got := readLogs(t, "mongod.log", log)
			if got.wantStory(t, sampleStory, ""); !got.Start.Equal(packettest.Epoch) || got.LogEntries != 7 {
				t.Errorf("%d entries from %v", got.LogEntries, got.Start)
			}
			read(t, Options{Logs: true, Stdin: strings.NewReader(log)}, "-").wantStory(t, sampleStory, "")
		})
	}
}

const oldLog = "2020-03-01T12:00:00.000+0000 I  NETWORK  [listener] connection accepted from 10.0.0.5:5001 #1 (1 connection now open)\n"

func TestDamagedLog(t *testing.T) {
	last, packed := logOpen(4, 2), archivetest.Gzip(sampleLog)
	for name, c := range map[string]struct{ log, says string }{
		"cut last line":        {sampleLog + last[:120], "1 log line, first at line 8 of mongod.log (an entry is cut"},
		"no id":                {sampleLog + strings.Replace(logEnd(4, 9), `"id":22944,`, "", 1), "line 8"},
		"shortened by a shell": {sampleLog + "  ... 3 more items\n", "JSON.stringify"},
		"cut at a }":           {sampleLog + strings.TrimSuffix(logEnd(4, 9), "}\n"), "line 8"},
		"long line":            {sampleLog + logSlow(4, 9, `"x":"`+strings.Repeat("x", logtext.MaxEntry)+`"`) + logEnd(4, 9), "line 8 of mongod.log (an entry is cut short, garbled or over 1.0 MiB"},
		"upgraded":             {oldLog + oldLog + sampleLog, "2 log lines, first at line 1 of mongod.log (text entries of MongoDB 4.2"},
		"cut gzip":             {packed[:len(packed)-4], "cannot be read past line 7 (the file is cut off)"},
	} {
		t.Run(name, func(t *testing.T) {
			got := readLogs(t, "mongod.log", c.log)
			if got.wantStory(t, sampleStory, "damaged-log"); !strings.Contains(fmt.Sprint(got.Warnings), c.says) {
				t.Errorf("%v lacks %q", got.Warnings, c.says)
			}
		})
	}
}

func TestALogThatIsMostlyDamageIsSkippedEvidence(t *testing.T) {
	readLogs(t, "mongod.log", sampleLog+strings.Repeat(logEnd(4, 9)[:120]+"\n", 8)).wantStory(t, sampleStory, "skipped-evidence damaged-log")
}

func TestLogsThatGoBackInTime(t *testing.T) {
	rotated := logSlow(5, 1, slowFind) + logLine(5.5, 1, 0, "") + logEnd(6, 1) + logStart(0) + logOpen(1, 1)
	servers := logOpen(1, 1) + logEnd(5, 1) + logOpen(2, 2) + logEnd(3, 2)
	for log, story := range map[string]string{
		rotated: "started db1:27017, open 1 shop db1:27017, find shop.orders, closing 1, closed 1",
		servers: "open 1 shop server, open 2 shop server#2, closing 2, closed 2, closing 1, closed 1",
	} {
		read(t, Options{Logs: true, Stdin: strings.NewReader(log)}, "-").wantStory(t, story, "clock-jump")
	}
	late := logOpen(100, 1) + logOpen(50, 2)
	if got := read(t, Options{Logs: true, Follow: true, Stdin: strings.NewReader(late)}, "-"); got.codes() != "tangled-log" {
		t.Errorf("followed: %v", got.Warnings)
	}
	var mixed string
	for i := range 5 {
		mixed += logOpen(float64(i), 500+i) + logOpen(float64(i), 1+i)
	}
	if got := readLogs(t, "all.log", mixed); got.codes() != "tangled-log" {
		t.Errorf("mixed: %v", got.Warnings)
	}
	// As from kubectl logs with a selector: all of one server, then all of the next.
	blocks := prefixed("[pod/a/db] ", logOpen(1, 1)+logEnd(200, 1)) + prefixed("[pod/b/db] ", logOpen(2, 1)+logEnd(3, 1))
	const merged = "open 1 shop a/db, open 1 shop b/db, closing 1, closed 1, closing 1, closed 1"
	readLogs(t, "all.log", blocks).wantStory(t, merged, "")
	read(t, Options{Logs: true, Stdin: strings.NewReader(blocks)}, "-").wantStory(t, merged, "")
}

func reversed(log string) string {
	lines := slices.Collect(strings.Lines(log))
	slices.Reverse(lines)
	return strings.Join(lines, "")
}

// sortedKeys is a log as jq -cS gives it.
func sortedKeys(log string) string {
	return eachLine(log, func(line string) string {
		var entry any
		_ = json.Unmarshal([]byte(line), &entry)
		text, _ := json.Marshal(entry)
		return string(text)
	})
}

func TestSortedKeysChangeNothing(t *testing.T) {
	log := logOpen(1, 1) + logLine(1, 5286306, 1, `"user":"app","db":"admin","mechanism":"SCRAM-SHA-256","metrics":{},"doc":{}`)
	for _, command := range []string{
		`"findAndModify":"orders","query":{},"update":{}`, `"update":"orders","ordered":true,"bypassDocumentValidation":true`,
		`"getMore":7,"collection":"orders","batchSize":2`, `"explain":{"find":"orders"},"comment":"orders"`, `"count":"orders","collation":{}`,
		`"aggregate":"###","explain":"###","allowDiskUse":"###"`, `"vendorCommand":"orders","apiVersion":"1","level":1`,
		`"$truncated":"{ find: 1","$db":"shop"`, `"replSetHeartbeat":"rs0","configTerm":1`, `"voteCommitIndexBuild":{},"hostAndPort":"db2:1"`, `"aVendorCommand":{},"level":1`, `"isMaster":1,"hostInfo":"db2:1"`,
	} {
		log += logSlow(2, 1, `"type":"command","ns":"shop.orders","command":{`+command+`,"lsid":{},"$db":"shop"}`)
	}
	want, got := readLogs(t, "mongod.log", log), readLogs(t, "mongod.log", sortedKeys(log))
	got.wantStory(t, want.story(), "")
	if login := got.events[1].Exchange.Request.Body.String(); !strings.Contains(login, `"user": "app"`) {
		t.Error(login)
	}
}

func TestTheClientBehindALoadBalancer(t *testing.T) {
	const balanced = `"remote":"10.0.0.5:5001","isLoadBalanced":true,"sourceClient":"10.1.2.3:4444","connectionId":1`
	accepted := logLine(1, 22943, 0, balanced) + logLine(1, 51800, 1, logRemote(1))
	got := readLogs(t, "monday", accepted, "tuesday", logSlow(2, 1, slowFind)+logLine(3, 22944, 1, balanced))
	got.wantStory(t, "open 1 monday, find shop.orders, closing 1, closed 1", "")
	if client := got.events[0].Conn.Client.String(); client != "10.1.2.3:4444" {
		t.Error(client)
	}
}

func TestRefusedLogs(t *testing.T) {
	for _, c := range []struct {
		log    string
		wanted bool
		says   string
	}{
		{oldLog, true, "MongoDB 4.2 or older"},
		{prefixed("Mar 01 12:00:00 db1 mongod[812]: ", oldLog), true, "MongoDB 4.2 or older"},
		{"t.$date,s,c,ctx,msg\n" + strings.Repeat("2026-03-01T12:00:00.000Z,I,NETWORK,conn1,m\n", 3), true, "export the raw messages"},
		{sampleLog[:100], true, "no entry is whole"},
		{sampleLog, false, "give it to analyze"},
	} {
		if _, err := Open(t.Context(), []string{packettest.File(t, "mongod.log", []byte(c.log))}, Options{Logs: c.wanted}); !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("file: %v lacks %q", err, c.says)
		}
		r, _ := Open(t.Context(), []string{"-"}, Options{Logs: c.wanted, Stdin: strings.NewReader(c.log)})
		if _, err := r.Next(t.Context()); !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("pipe: %v lacks %q", err, c.says)
		}
		r.Close()
	}
}

func TestLogsOfOneServerAndOfSeveral(t *testing.T) {
	before, after := logStart(0)+logOpen(1, 1), logSlow(5, 1, slowFind)+logEnd(6, 1)
	const rotated = "started db1:27017, open 1 shop db1:27017, find shop.orders, closing 1, closed 1"
	banner := func(host string) string { return logLine(4, 20721, 0, `"pid":"7","port":27017,"host":"`+host+`"`) }
	for name, c := range map[string]struct {
		files []string
		story string
	}{
		"rotated with a banner": {[]string{"x", before, "y", banner("db1") + after}, rotated},
		"rotated by copying":    {[]string{"mongod.log.1.gz", archivetest.Gzip(before), "mongod.log", after}, rotated},
		"renamed":               {[]string{"monday", before, "tuesday", after}, rotated},
		"a copy":                {[]string{"mongod.log", sampleLog, "copy.gz", archivetest.Gzip(sampleLog)}, sampleStory},
		"an export":             {[]string{"mongod.log", sampleLog, "export.json", sortedKeys(reversed(sampleLog))}, sampleStory},
		"overlapping downloads": {[]string{"x", before + logSlow(5, 1, slowFind), "y", logOpen(1, 1) + after}, rotated},
		"overlapping downloads, joined": {
			[]string{"x", before + logSlow(5, 1, slowFind) + logOpen(1, 1) + after}, rotated,
		},
		"lines repeated within a second": {
			[]string{"x", logOpen(1, 1) + logSlow(1.5, 1, slowFind) + logOpen(1, 1) + logSlow(1.5, 1, slowFind)}, "open 1 shop x, find shop.orders, closed 1",
		},
		"a clock that is set back": {
			[]string{"a.log", logOpen(1, 1) + logEnd(50, 1) + logOpen(45, 2)}, "open 1 shop a, closing 1, closed 1, open 2 shop a, closed 2",
		},
		"another server later": {
			[]string{"mongod.log.1", before, "mongod.log", banner("db2") + after},
			"started db1:27017, open 1 shop db1:27017, join 1 db2:27017, find shop.orders, closing 1, closed 1, closed 1",
		},
		"two unnamed at once": {
			[]string{"a.log", logOpen(1, 1) + logEnd(3, 1), "b.log", logOpen(2, 1) + logEnd(4, 1)},
			"open 1 shop a, open 1 shop b, closing 1, closed 1, closing 1, closed 1",
		},
		"two in one file": {
			[]string{"all.log", prefixed("a-1 | ", logOpen(1, 1)) + prefixed("b-1 | ", logOpen(2, 1)+logEnd(3, 1))},
			"open 1 shop a-1, open 1 shop b-1, closing 1, closed 1, closed 1",
		},
		"a label that changes with rotation": {
			[]string{"all.log", prefixed("db1 /log/mongod.log.1 ", before) + prefixed("db1 /log/mongod.log ", logLine(4, 23403, 0, "")+after)}, rotated,
		},
		"files named by date": {
			[]string{"db1_2026-03-01T11-00.gz", before, "db1_2026-03-01T12-00.gz", logLine(4, 21358, 0, "") + logEnd(6, 1)},
			"started db1:27017, open 1 shop db1:27017, state db1:27017, closing 1, closed 1",
		},
		"two in one file that write the same": {
			[]string{"all.log", prefixed("a | ", logOpen(1, 1)+logEnd(3, 1)) + prefixed("b | ", logOpen(1, 1))}, "open 1 shop a, open 1 shop b, closing 1, closed 1, closed 1",
		},
		"a crash": {
			[]string{"mongod.log", before + logStart(9) + logOpen(10, 1)},
			"started db1:27017, open 1 shop db1:27017, closing 1, closed 1, restarted db1:27017, open 1 shop db1:27017, closed 1",
		},
		"a restart in the journal": {
			[]string{"journal", prefixed("db1 mongod[7]: ", logStart(0)) + prefixed("db1 mongod[8]: ", logStart(9)+logOpen(10, 1))},
			"started db1:27017, restarted db1:27017, open 1 shop db1:27017, closed 1",
		},
		"a probe of the port": {
			[]string{"a.log", logOpen(1, 1) + logLine(2, 22943, 0, logRemote(2)+`,"connectionId":2`) + logEnd(2, 2)},
			"open 1 shop a, closed 1",
		},
	} {
		t.Run(name, func(t *testing.T) { readLogs(t, c.files...).wantStory(t, c.story, "") })
	}
}

func TestLoggedExchanges(t *testing.T) {
	const update = `"type":"command","ns":"shop.$cmd","command":{"update":"orders","$db":"shop"}`
	for name, c := range map[string]struct{ log, want string }{
		"types": {
			logSlow(1, 1, `"type":"command","ns":"a.b","command":{"find":"b","filter":{"i":{"$oid":"6b2f6c5edfefbb915ef8a7d6"},`+
				`"d":{"$gt":{"$date":"1970-01-01T00:00:01.000Z"}},"r":{"$regularExpression":{"pattern":"^a","options":"i"}},"n":[1.5,null,true]},"lsid":{}}`),
			`150ms {"find": "b","filter": {"i": {"$oid":"6b2f6c5edfefbb915ef8a7d6"},"d": {"$gt": {"$date":{"$numberLong":"1000"}}},` +
				`"r": {"$regularExpression":{"pattern":"^a","options":"i"}},"n": [{"$numberDouble":"1.5"},null,true]},"$db": "a"} 0`,
		},
		"a statement and its command": {
			logSlow(1, 1, `"type":"update","ns":"shop.orders","command":{"q":{},"u":{}}`) + logSlow(1, 1, update),
			`150ms {"update": "orders","updates": [{"q": {},"u": {}}],"$db": "shop"} 0`,
		},
		"a statement, and a wait for its write concern": {
			logSlow(1, 1, `"type":"update","ns":"shop.orders","command":{"q":{},"u":{}}`) + logSlow(1.12, 1, update+`,"waitForWriteConcernDurationMillis":120`),
			`150ms {"update": "orders","updates": [{"q": {},"u": {}}],"$db": "shop"} 0` + "\n" + `150ms {"update": "orders","$db": "shop"} 0`,
		},
		"a client-level bulkWrite": {
			logSlow(1, 1, `"type":"msg","ns":"a.b","command":{"insert":0,"documents":[{}]}`) +
				logSlow(1, 1, `"type":"msg","ns":"a.b","command":{"update":0,"filter":{"k":"v"},"multi":true,"updateMods":{}}`) +
				logSlow(1, 1, `"type":"msg","ns":"a.c","command":{"delete":1,"filter":{},"multi":true}`) +
				logSlow(1, 1, `"type":"command","ns":"admin.$cmd","command":{"bulkWrite":1}`),
			`150ms {"insert": "b","$db": "a"} 0` + "\n" + `150ms {"update": "b","updates": [{"q": {"k": "v"},"multi": true,"u": {}}],"$db": "a"} 0` + "\n" +
				`150ms {"delete": "c","deletes": [{"q": {},"limit": false}],"$db": "a"} 0`,
		},
		"a command and its statement, sorted by time alone": {
			logSlow(1, 1, update) + logSlow(1, 1, `"type":"update","ns":"shop.orders","command":{"q":{},"u":{}}`),
			`150ms {"update": "orders","updates": [{"q": {},"u": {}}],"$db": "shop"} 0`,
		},
		"a statement and another kind of write": {
			logSlow(1, 1, `"type":"remove","ns":"shop.orders","command":{"q":{}}`) + logSlow(1, 1, update),
			`150ms {"delete": "orders","deletes": [{"q": {}}],"$db": "shop"} 0` + "\n" + `150ms {"update": "orders","$db": "shop"} 0`,
		},
		"unrecognized":    {logSlow(1, 1, `"type":"command","ns":"admin.$cmd","command":"unrecognized","errCode":59`), `150ms {"(unrecognized)": "","$db": "admin"} 59`},
		"a command alone": {logSlow(1, 1, update), `150ms {"update": "orders","$db": "shop"} 0`},
		"redacted, failed": {
			logSlow(1, 1, `"type":"command","ns":"a.b","command":{"find":"###","$db":"###"},"ok":0,"errCode":50`),
			`150ms {"find": "b","$db": "a"} 50`,
		},
		"truncated": {logSlow(1, 1, `"type":"command","ns":"a.b","command":{"$truncated":"{ find: \"b\", fil"}`), `150ms {"find": "b","$db": "a"} 0`},
		"a wait for changes": {
			logSlow(1, 1, `"type":"command","ns":"a.b","command":{"getMore":true},"originatingCommand":{"pipeline":[{"$changeStream":{}}]}`),
			`awaited {"getMore": true,"$db": "a"} 0`,
		},
		"a failed login in 4.4": {
			logLine(1, 20249, 1, `"mechanism":"SCRAM-SHA-1","principalName":"u","authenticationDatabase":"d","client":"10.0.0.5:1","result":"UserNotFound: no"`),
			`0s {"saslStart": {"$numberInt":"1"},"mechanism": "SCRAM-SHA-1","user": "u","$db": "d"} 18`,
		},
		"a failed guess": {logLine(1, 5286307, 1, `"isSpeculative":true,"user":"u","db":"d","error":"MechanismUnavailable: no","result":334`), ""},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, e := range readLogs(t, "mongod.log", c.log).events {
				if x := e.Exchange; e.Kind == wire.Ended {
					took := x.Took().String()
					if x.Request.Awaited {
						took = "awaited"
					}
					got = append(got, fmt.Sprintf("%v %v %d", took, x.Request.Body, x.Reply.Code))
				}
			}
			if diff := cmp.Diff(c.want, strings.Join(got, "\n")); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestElectionOfAMemberWhoseLogIsMissing(t *testing.T) {
	hears := func(second float64, peer string) string {
		return logLine(second, 21215, 0, `"hostAndPort":"`+peer+`:27017","newState":"PRIMARY"`)
	}
	bystander := hears(1, "db2") + hears(50, "db2") + hears(100, "db3")
	readLogs(t, "a.log", bystander).wantStory(t, "elected db3:27017", "no-mongodb-traffic")
	winner := logLine(99, 21358, 0, `"newState":"PRIMARY","oldState":"SECONDARY"`)
	readLogs(t, "a.log", bystander, "c.log", winner).wantStory(t, "state c, elected c", "no-mongodb-traffic")
}
