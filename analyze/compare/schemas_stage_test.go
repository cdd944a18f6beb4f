package compare_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/extjson"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/server"
)

// The steps of a suite are commands, and these marks.
const (
	// recording begins the input. What comes before it only prepares the server.
	recording = "recording"
	// midStream and logged begin it on a connection that is older, and serving under serve.
	midStream = "mid-stream"
	logged    = "logged"
	serving   = "serving"
	// gap loses a request, and unseen keeps the next command out of the input.
	gap    = "gap"
	unseen = "unseen"
	// granted has the next command succeed, although the bundled server lacks it.
	granted = "granted"
)

const (
	work     = `{insert: "users", documents: [{}]}; {find: "users", filter: {email: null}}`
	read     = `{find: "users", filter: {email: null}}`
	dropAll  = `{dropDatabase: 1}`
	drop     = `{drop: "users"}`
	list     = `{listIndexes: "users"}`
	email    = `{createIndexes: "users", indexes: [{name: "email_1", key: {email: 1}, unique: true}]}`
	sku      = `{createIndexes: "products", indexes: [{name: "sku_1", key: {sku: 1}}]}`
	demanded = `{create: "users", validator: {email: {$exists: false}}}`
)

func indexing(specs string) string { return `{createIndexes: "users", indexes: [` + specs + `]}` }

var bareName = regexp.MustCompile(`([{,] ?)([\w$]+):`)

// staged returns the events of a suite whose commands the bundled server answers. Without a mark, all of it is recorded.
func staged(t *testing.T, start func(served *server.Server), steps ...string) []wire.Event {
	t.Helper()
	all := strings.Split(strings.Join(steps, "; "), "; ")
	if !regexp.MustCompile(`(^|; )(recording|mid-stream|logged|serving)`).MatchString(strings.Join(all, "; ")) {
		all = append([]string{recording}, all...)
	}
	srv, script := server.New(server.Options{}), wiretest.New(t)
	var conn *wiretest.Conn
	for i, step := range all {
		switch step {
		case serving:
			start(srv)
			conn = script.Connect(wiretest.Client{Application: "shop"})
		case recording, midStream:
			start(nil)
			conn = script.Connect(wiretest.Client{Application: "shop", MidStream: step == midStream})
		case logged:
			start(nil)
			conn = script.Connect(wiretest.Client{Application: "shop", Source: wire.FromLog})
		case gap:
			conn.Gap(wire.Client)
		case unseen, granted:
		default:
			command := bareName.ReplaceAllString(step, `$1"$2":`)
			body := wiretest.Doc(t, "%s", command)
			if !bsonx.Has(body, "$db") {
				body = bsonx.With(body, "$db", bsonx.String(wiretest.DefaultDB))
			}
			result := srv.Run(server.Request{Body: body})
			if i > 0 && all[i-1] == granted {
				result.Reply = wiretest.Doc(t, `{"ok": 1}`)
			} else if result.Unsupported != "" {
				t.Fatalf("%s: the server lacks %s", step, result.Unsupported)
			}
			if conn != nil && all[i-1] != unseen {
				conn.Send("%s", command).Reply("%s", extjson.AppendValue(nil, bsonx.Document(result.Reply)))
			}
		}
	}
	return script.Finish()
}

func analyzed(t *testing.T, options analyze.Options, steps ...string) *analyze.Report {
	t.Helper()
	var a *analyze.Analyzer
	events := staged(t, func(served *server.Server) {
		var err error
		options.Served = served
		a, err = analyze.New(options)
		if err != nil {
			t.Fatal(err)
		}
	}, steps...)
	history.New(a.Observe).Feed(events)
	return a.Report(analyze.Capture{Messages: int64(len(events))}, nil)
}

func suite(t *testing.T, steps ...string) *analyze.Report {
	t.Helper()
	return analyzed(t, analyze.Options{}, steps...)
}

func asJSON(t *testing.T, v any) []byte {
	t.Helper()
	text, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// committed is a report as a baseline that was redacted and saved.
func committed(t *testing.T, r *analyze.Report) *analyze.Report {
	t.Helper()
	saved, err := analyze.ReadReport(bytes.NewReader(asJSON(t, captured.Redact(captured.NewRedactor(), r.Baseline()))))
	if err != nil {
		t.Fatal(err)
	}
	return saved
}

func compared(t *testing.T, before, after *analyze.Report) *compare.Result {
	t.Helper()
	result, err := compare.Runs(compare.Side{Name: "before", Reports: []*analyze.Report{before}}, compare.Side{Name: "after", Reports: []*analyze.Report{after}}, compare.Defaults())
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// schemaChanges has the sentence of each regression, the change of each other row, and a question mark if any schema is unchecked.
func schemaChanges(r *compare.Result) string {
	var all []string
	add := func(v compare.Verdict, row fmt.Stringer) {
		if v.Regression {
			all = append(all, row.String())
		} else {
			all = append(all, string(v.Change))
		}
	}
	for _, row := range r.Indexes {
		add(row.Verdict, row)
	}
	for _, row := range r.Validators {
		add(row.Verdict, row)
	}
	if strings.Contains(strings.Join(r.Unchecked, " "), "still there") {
		all = append(all, "?")
	}
	return strings.Join(all, " ")
}

// expectChanges compares a later run with an earlier one, and with the baseline of that.
func expectChanges(t *testing.T, before, after []string, want string) {
	t.Helper()
	was, is := suite(t, before...), suite(t, after...)
	for _, earlier := range []*analyze.Report{was, committed(t, was)} {
		if got := schemaChanges(compared(t, earlier, is)); got != want {
			t.Fatalf("\n got %s\nwant %s", got, want)
		}
	}
}
