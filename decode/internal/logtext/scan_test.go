package logtext

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
)

var epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func written(millis int, attr string) string {
	at := epoch.Add(time.Duration(millis) * time.Millisecond).Format("2006-01-02T15:04:05.000-07:00")
	return fmt.Sprintf(`{"t":{"$date":"%s"},"s":"I",  "c":"COMMAND",  "id":51803,   "ctx":"conn7","msg":"Slow query","attr":{%s}}`, at, attr)
}

// sample has what a careless reader trips over: quotes, escapes, braces in strings, and a document that begins as an entry does.
var sample = []string{
	written(1, `"n":1`),
	written(2, `"errMsg":"it's \"quoted\", a\\b\n<Zürich> | `+"`x`"+`","list":[1.5,null,true,{}],"empty":""`),
	written(3, `"filter":{"t":{"$date":"2020-01-01T00:00:00.000Z"},"s":"I","id":5,"ctx":"x"},"brace":"{{"`),
	written(4, `"long":"`+strings.Repeat("x, y ", 500)+`","n":123456`),
	strings.Replace(written(5, ""), `,"attr":{}`, "", 1),
}

type read struct {
	entries []Entry
	skipped int64
	err     error
}

func readAll(next func(*Entry) error) (r read) {
	for {
		var e Entry
		if r.err = next(&e); r.err != nil {
			return r
		}
		r.entries = append(r.entries, e)
	}
}

func scan(in io.Reader) (r read) {
	s, skipped := NewScanner(in), int64(0)
	s.Skipped = func(_, lines int64, _ string) { skipped += lines }
	r = readAll(s.Next)
	r.skipped = skipped
	return r
}

// contents gives each entry as what it means, whatever its spelling.
func (r read) contents() (contents []any) {
	for _, e := range r.entries {
		var attr any
		_ = json.NewDecoder(strings.NewReader(e.Attr)).Decode(&attr)
		contents = append(contents, []any{e.Time, e.ID, e.Severity, e.Thread, attr})
	}
	return contents
}

func each(texts []string, change func(string) string) (changed []string) {
	for _, text := range texts {
		changed = append(changed, change(text))
	}
	return changed
}

func lines(texts []string) string { return strings.Join(texts, "\n") + "\n" }

func around(format string) func(string) string {
	return func(text string) string { return fmt.Sprintf(format, text) }
}

func inJSON(format string) func(string) string {
	return func(text string) string {
		quoted, _ := json.Marshal(text)
		return fmt.Sprintf(format, quoted)
	}
}

func rewritten(indent string) func(string) string {
	return func(text string) string {
		var entry any
		_ = json.Unmarshal([]byte(text), &entry)
		out, _ := json.Marshal(entry)
		if indent != "" {
			out, _ = json.MarshalIndent(entry, "", indent)
		}
		return string(out)
	}
}

func inRow(comma rune, before ...string) func(string) string {
	return func(text string) string {
		var row strings.Builder
		w := csv.NewWriter(&row)
		w.Comma = comma
		_ = w.WriteAll([][]string{append(slices.Clone(before), text, "last")})
		return strings.TrimSuffix(row.String(), "\n")
	}
}

func inJavaScript(text string) string {
	return "  '" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + `\n',`
}

// split cuts each text into pieces, and wraps them. The last is wrapped its own way.
func split(texts []string, wrap, wrapLast func(string) string) (wrapped []string) {
	const size = 700
	for _, text := range texts {
		for ; len(text) > size; text = text[size:] {
			wrapped = append(wrapped, wrap(text[:size]))
		}
		wrapped = append(wrapped, wrapLast(text))
	}
	return wrapped
}

func forms() map[string]string {
	cri := split(sample, around("2026-03-01T12:00:00.1Z stdout P %s\n2026-03-01T12:00:00.12Z stderr F \"other"), around("2026-03-01T12:00:00.123Z stdout F %s"))
	docker := split(sample, inJSON(`{"log":%s,"stream":"stdout"}`+"\n"+`{"log":"other\n","stream":"stderr"}`), func(last string) string {
		return inJSON(`{"log":%s,"stream":"stdout"}`)(last + "\n")
	})
	padding := `"padding":[` + strings.Repeat(`{"a":"b"},`, maxRecord/10) + `0]`
	return map[string]string{
		"as written":           lines(sample),
		"run together":         strings.Join(sample, ""),
		"text around":          lines(each(sample, around("a \"stray' {quote 17\t%s\t18 }"))),
		"compact":              strings.NewReplacer(`,  "`, `,"`, `,   "`, `,"`).Replace(lines(sample)),
		"sorted":               lines(each(sample, rewritten(""))),
		"indented":             lines(each(sample, rewritten("\t"))),
		"indented, in a list":  "[\r\n" + strings.ReplaceAll(strings.Join(each(sample, rewritten("  ")), ",\n"), "\n", "\r\n") + "]",
		"in objects":           lines(each(each(sample, rewritten("")), around(`{"a":{"payload":%s},"t":1}`))),
		"in strings":           lines(each(sample, inJSON(`{"message":%s}`))),
		"in strings, twice":    lines(each(each(sample, inJSON(`{"log":%s}`)), inJSON(`{"message":%s}`))),
		"after a prefix there": lines(each(each(sample, around("12:00:00 %s")), inJSON(`{"message":%s}`))),
		"all in one string":    inJSON(`{"text":%s}`)(lines(sample)),
		"a list of strings":    `{"log":[` + strings.Join(each(sample, inJSON("%s")), ",") + "]}",
		"in a huge document":   `{"result":{` + padding + `,"log":[` + strings.Join(each(sample, inJSON(`["1",%s]`)), ",") + "]}}",
		"raw and parsed":       lines(each(sample, func(text string) string { return `{"parsed":` + rewritten("")(text) + inJSON(`,"raw":%s}`)(text) })),
		"merged":               lines(each(sample, func(text string) string { return text[:len(text)-1] + inJSON(`,"log":%s}`)(text) })),
		"logfmt":               lines(each(sample, inJSON(`level=info msg=%s n=1`))),
		"JavaScript":           "{\n  log: [\n" + lines(each(sample, inJavaScript)) + "  ]\n}",
		"quoted by a shell":    lines(each(sample, around("'%s'"))),
		"CSV":                  "time,message,rest\n" + lines(each(sample, inRow(',', "1"))),
		"CSV with semicolons":  lines(each(sample, inRow(';'))),
		"CSV, indented":        lines(each(each(sample, rewritten(" ")), inRow('\t', `a "b"`))),
		"CSV of wrappers":      lines(each(each(sample, inJSON(`{"log":%s}`)), inRow(',', "1"))),
		"split lines":          lines(cri),
		"split strings":        lines(docker),
		"split lines, in JSON": lines(each(strings.Split(lines(cri), "\n"), inJSON(`{"message":%s}`))),
		"split cells":          lines(split(sample, inRow(',', "1"), inRow(',', "2"))),
		"split bare":           lines(split(sample, around("%s"), around("%s"))),
		"canonical":            strings.ReplaceAll(lines(sample), `"2026-03-01T12:00:00.001+00:00"`, `{"$numberLong":"`+strconv.FormatInt(epoch.UnixMilli()+1, 10)+`"}`),
	}
}

func TestEveryFormGivesTheSameEntries(t *testing.T) {
	want := scan(strings.NewReader(lines(sample)))
	if len(want.entries) != len(sample) {
		t.Fatalf("%d entries", len(want.entries))
	}
	for name, text := range forms() {
		t.Run(name, func(t *testing.T) {
			readers := []io.Reader{strings.NewReader(text), strings.NewReader("other {\"output\n[1,\n" + strings.Repeat("y", 200_000) + "\n" + text)}
			if len(text) < MaxEntry {
				readers = append(readers, iotest.OneByteReader(strings.NewReader(text)))
			}
			for _, in := range readers {
				got := scan(in)
				if diff := cmp.Diff(want.contents(), got.contents()); diff != "" || got.skipped > 0 || !errors.Is(got.err, io.EOF) {
					t.Fatalf("%d skipped, %v\n%s", got.skipped, got.err, diff)
				}
				for i, e := range got.entries[:2] {
					if e.Fingerprint() != want.entries[i].Fingerprint() || e.Fingerprint() == want.entries[i+1].Fingerprint() {
						t.Errorf("entry %d has another fingerprint", i)
					}
				}
			}
		})
	}
}

func TestASplitAnywhere(t *testing.T) {
	entry := sample[1]
	for at := len(entryStart); at < len(entry); at++ {
		got := scan(strings.NewReader("12:00 stdout P " + entry[:at] + "\n12:01 stdout F " + entry[at:] + "\n"))
		if len(got.entries) != 1 || got.entries[0].Text != entry || got.skipped > 0 {
			t.Fatalf("at %d: %+v", at, got)
		}
	}
}

func TestACutEntryIsReportedAndCostsNoOther(t *testing.T) {
	for name, wrap := range map[string]func(string) string{
		"as written": around("%s"), "prefixed": around("db-1 | %s"), "sorted": rewritten(""), "in a string": inJSON(`{"log":%s}`), "in a cell": inRow(',', "1"),
	} {
		whole := wrap(sample[1])
		for at := 45; at < len(whole)-20; at++ {
			got := scan(strings.NewReader(lines([]string{wrap(sample[0]), whole[:at], wrap(sample[0]), wrap(sample[3])})))
			if len(got.entries) != 3 || got.skipped != 1 {
				t.Fatalf("%s, cut to %s: %d entries, %d skipped", name, whole[:at], len(got.entries), got.skipped)
			}
		}
	}
}

func TestAnEntryThatAnExportLeftOut(t *testing.T) {
	entry := inJSON(`{"_SYSTEMD_UNIT":"mongod.service","MESSAGE":%s,"CODE_FILE":null}`)(sample[0])
	for record, want := range map[string]int64{
		`{"_SYSTEMD_UNIT":"mongod.service","MESSAGE":null}`:              1,
		`{"MESSAGE" : null, "_SYSTEMD_UNIT" : "mongod.service"}`:         1,
		`{"_SYSTEMD_UNIT":"nginx.service","MESSAGE":null}`:               0,
		`{"_SYSTEMD_UNIT":"mongod.service","MESSAGE":"null","PID":null}`: 0,
	} {
		if got := scan(strings.NewReader(lines([]string{entry, record, entry}))); len(got.entries) != 2 || got.skipped != want {
			t.Errorf("%s: %d entries, %d skipped", record, len(got.entries), got.skipped)
		}
	}
}

func TestLines(t *testing.T) {
	for text, want := range map[string][]int64{
		"other\n" + lines(sample[:2]):                                           {2, 3},
		"[\n" + lines(each(sample[:1], rewritten(" "))) + "," + sample[1] + "]": {2, 15},
		"{\"a\":[\n" + inJSON("%s,\n\n")(sample[0]) + sample[1] + "]}":          {2, 4},
		inRow(',')(sample[0]+"\n") + "\n" + inRow(',')(sample[1]):               {1, 3},
	} {
		var got []int64
		for _, e := range scan(strings.NewReader(text)).entries {
			got = append(got, e.Line)
		}
		if !slices.Equal(got, want) {
			t.Errorf("lines %v, want %v in %s", got, want, text)
		}
	}
}

func TestOrigins(t *testing.T) {
	entry := sample[0]
	huge := `{"stream":{"pod":"db-0"},"values":[` + strings.Repeat(`["1","other"],`, maxRecord/10) + inJSON(`["1",%s]]}`)(entry)
	for text, want := range map[string]string{
		"2026-03-01T12:00:00.123Z stdout F " + entry:                                          "",
		"Mar  1 12:00:00 db1 mongod[812]: " + entry:                                           "db1 mongod[812]",
		"\x1b[36mdb-1  |\x1b[0m " + entry:                                                     "db-1",
		"[pod/db-0/mongod] 2026-03-01T12:00:00Z " + entry:                                     "pod/db-0/mongod",
		"2026-03-01 12:00:00 INFO k3j2h4g5f6d7 b3f1c2de-0a1b-4c2d-8e3f-001122334455 " + entry: "",
		"ts=1 host=db1 trace=abc " + entry:                                                    "db1",
		inJSON(`{"line":%s,"labels":{"pod":"db-0","attr_host":"x"},"id":"7"}`)(entry):         "db-0",
		inJSON(`{"events":[{"logStreamName":"db1","message":%s}]}`)(entry):                    "db1",
		`{"payload":` + entry + `,"resource":{"labels":{"pod_name":"db-0"}}}`:                 "db-0",
		strings.ReplaceAll(entry[:len(entry)-1], " ", "") + `,"host":{"name":"db1"}}`:         "db1",
		inJSON(`{"log":%s,"stream":"stdout"}`)(entry):                                         "",
		"time,@logStream,message\n" + inRow(',', "1", "db1")(entry):                           "db1",
		huge: "db-0",
		"Mar  1 12:00:00 10.0.0.1 mongod: " + entry:                                                           "10.0.0.1 mongod",
		"mongoshard01 aZ3-k9Qw_7xPb2LmN0cR " + entry:                                                          "mongoshard01",
		"i-0a1b2c3d4e5f6a7b8 " + entry:                                                                        "i-0a1b2c3d4e5f6a7b8",
		"db1.log:17:" + entry:                                                                                 "db1.log",
		`12:00:00 {app="db", pod="db-0"} ` + entry:                                                            "db-0",
		inJSON(`host=db1 msg=%s`)(entry):                                                                      "db1",
		inJSON(`{"message":%s,"remote_host":"x","tags":["env:a","pod_name:db-0"]}`)(entry):                    "db-0",
		inJSON(`{"fields":{"host.name":["db1"],"message":[%s]}}`)(entry):                                      "db1",
		inJSON(`{"results":[[{"field":"@message","value":%s},{"field":"@logStream","value":"db1"}]]}`)(entry): "db1",
		inJSON(`{"resource":{"attributes":[{"key":"k8s.pod.name","value":{"stringValue":"db-0"}}]},"logs":[{"body":%s}]}`)(entry): "db-0",
		"sep=,\nlabels,line,n\n" + inRow(',', `{pod="db-0"}`)(entry):                                                              "db-0",
	} {
		if got := scan(strings.NewReader(text)).entries; len(got) != 1 || got[0].Origin != want {
			t.Errorf("%+v, want origin %q in %.200s", got, want, text)
		}
	}
}

func TestTextsWithoutEntries(t *testing.T) {
	const old = "2020-03-01T12:00:00.000+0000 I  NETWORK  [listener] connection accepted\n"
	for text, want := range map[string]error{
		"": ErrNoEntries, `{"t":{"$date":"2026-03-01T12:00:00Z"},"id":4,"value":1}`: ErrNoEntries,
		`{"t":{"$date":"2026-03-01T12:00:00Z"},"s":"F","c":"MONGOSH","id":1000000006,"ctx":"repl","attr":{}}`: ErrNoEntries,
		old: ErrOldFormat, inJSON(`{"log":%s}`)(old): ErrOldFormat,
		sample[0][:90]: ErrRewritten, strings.Repeat("{\n  c: 'NETWORK',\n  ctx: 'conn1'\n}", 3): ErrRewritten,
		"func main() { use(ctx, conn1, msg) }": ErrNoEntries,
	} {
		if got := scan(strings.NewReader(text)); !errors.Is(got.err, want) {
			t.Errorf("%s: %v", text, got.err)
		}
	}
}

func FuzzScanner(f *testing.F) {
	for _, text := range forms() {
		if len(text) < MaxEntry {
			f.Add(strings.ReplaceAll(text, "x, y ", ""))
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		whole, slow := scan(strings.NewReader(text)), scan(iotest.HalfReader(strings.NewReader(text)))
		if !slices.Equal(whole.entries, slow.entries) {
			t.Fatal("the entries depend on how the text arrives")
		}
		skimming := NewScanner(strings.NewReader(text))
		if skimming.Skim("{"); !slices.Equal(whole.entries, readAll(skimming.Next).entries) {
			t.Fatal("skimming has lost a wanted entry")
		}
		sorter := NewSorter(NewScanner(strings.NewReader(text)), true)
		sorter.runSize, sorter.order.sampled = 1000, true
		defer sorter.Close()
		for i, e := range readAll(sorter.Next).entries {
			if !e.valid() || i >= len(whole.entries) {
				t.Fatalf("sorting gives %+v", e)
			}
		}
	})
}

func TestSkimmingKeepsEachSecondAndTheWantedLines(t *testing.T) {
	long := `"long":"` + strings.Repeat("x", 2*chunkSize) + `"`
	lines := []string{
		written(0, ""), written(1, ""), written(2, ""), written(3, `"a":"wanted"`), written(4, long), written(5, ""),
		written(1000, ""), "a prefix " + written(1001, ""), written(1002, ""), written(6, ""), written(7, ""), written(8, ""),
	}
	text := strings.Join(lines, "\n") + "\n"
	scanner := NewScanner(strings.NewReader(text))
	scanner.Skim("wanted")
	var got []int64
	for e := new(Entry); scanner.Next(e) == nil; {
		if got = append(got, e.Time.Sub(epoch).Milliseconds()); got[len(got)-1] == 6 {
			scanner.Skim("")
		}
	}
	if want := []int64{0, 3, 4, 1000, 1001, 6, 7, 8}; !slices.Equal(got, want) || scanner.Offset() != int64(len(text)) {
		t.Errorf("got %v and the offset %d, want %v and %d", got, scanner.Offset(), want, len(text))
	}
}
