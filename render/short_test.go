package render

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

var epoch = time.Date(2026, 8, 14, 9, 0, 0, 0, time.UTC)

// judged is a report of one minute in which one rule was checked.
func judged(findings ...finding.Finding) *analyze.Report {
	return &analyze.Report{
		Capture: analyze.Capture{Files: []string{"a.pcap"}, Start: epoch, End: epoch.Add(time.Minute), Messages: 1},
		Clients: make([]analyze.Client, 1), Rules: []analyze.RuleStatus{{Rule: "a", Status: analyze.Checked}}, Findings: findings,
	}
}

func found(rule string, severity finding.Severity, application string, causes ...string) finding.Finding {
	id := rule + "/" + application
	return finding.Finding{
		ID: id, Rule: rule, Severity: severity, Subject: application, Where: finding.Where{Application: application},
		Count: 2, Summary: "Summary of " + id + ".", Advice: "Mend " + id + ".", First: epoch, Last: epoch.Add(time.Second),
		Causes: mapped(causes, func(cause string) finding.Link { return finding.Link{Rule: cause} }),
	}
}

// says checks that the short report has these texts in this order, however its lines are wrapped. It must lack those that begin with "!".
func says(t *testing.T, r *analyze.Report, texts ...string) {
	t.Helper()
	report := rendered(t, r, Style{})
	flat := strings.Join(strings.Fields(report), " ")
	rest := flat
	for _, text := range texts {
		var ok bool
		if lacked, negated := strings.CutPrefix(text, "!"); negated {
			ok = !strings.Contains(flat, lacked)
		} else {
			_, rest, ok = strings.Cut(rest, text)
		}
		if !ok {
			t.Fatalf("%q does not hold of:\n%s", text, report)
		}
	}
}

func TestEachRuleHasOneRowAndOneExplanation(t *testing.T) {
	otherKind := found("r", finding.Warning, "c")
	otherKind.Cause = "other"
	says(t, judged(found("r", finding.Warning, "a"), found("r", finding.Warning, "b"), otherKind),
		"Verdict: 1 warning, from 09:00:00 to 09:00:01.", "warning r a, b, c 6",
		"Summary of r/a. Fix: Mend r/a.", "Also c: Summary of r/c. Fix: Mend r/c.", "Also: b: 2.", "!Summary of r/b")
}

func TestAnOutageIsMeasuredByItsLength(t *testing.T) {
	outage, spike := found("outage", finding.Warning, "rs0"), found("spike", finding.Warning, "a")
	outage.Unit, outage.Metrics = "outages", map[string]float64{"seconds": 8.4}
	spike.Unit, spike.Metrics = "operations", outage.Metrics
	says(t, judged(outage, spike), "outage rs0 8.4 s", "spike a 2")
}

func TestCausesComeBeforeTheirEffects(t *testing.T) {
	says(t, judged(
		found("loss", finding.Error, "a", "cause"), found("apart", finding.Warning, "a"), found("symptom", finding.Warning, "a", "loss"),
		found("cause", finding.Warning, "a"), found("note", finding.Info, "a"),
	), "1 error and 3 warnings", "Mend cause/a.", "Caused by cause. Fix: Mend loss/a.", "Summary of symptom/a. Caused by loss.",
		"Mend apart/a.", "Summary of note/a.", "!Mend symptom", "!Mend note")
	says(t, judged(found("effect", finding.Warning, "a", "cause"), found("cause", finding.Warning, "a")), "warning cause", "warning effect")
	says(t, judged(found("hen", finding.Warning, "a", "egg"), found("egg", finding.Warning, "a", "hen")), "Summary of", "Summary of")
}

func TestALongStoryKeepsWhatLedToTheFault(t *testing.T) {
	r := judged(found("r", finding.Warning, "a"))
	for i := range 100 {
		r.Incidents = append(r.Incidents, analyze.Incident{Time: epoch.Add(time.Duration(i) * time.Second), Text: fmt.Sprintf("line %d.", i)})
	}
	r.Incidents[70].Finding, r.Incidents[90].Kind = "r/a", "election"
	says(t, r, "What happened (20 of 100)", "line 69.", "line 70.", "line 90.", "!line 50.")
}

func TestARareErrorIsNotCrowdedOut(t *testing.T) {
	r := judged()
	for i := range 30 {
		r.ClientErrors = append(r.ClientErrors, analyze.ClientError{ErrorCount: analyze.ErrorCount{Code: 50, Count: 9}, Application: fmt.Sprint("app", i)})
	}
	r.ClientErrors = append(r.ClientErrors, analyze.ClientError{ErrorCount: analyze.ErrorCount{Code: 121, Command: "insert", Namespace: "a.b", Count: 1}, Client: "10.0.0.5", First: epoch})
	says(t, r, "of 31)", "MaxTimeMSExpired", "DocumentValidationFailure insert on a.b 10.0.0.5 1 09:00:00")
}

func TestAnEarlierReleasesErrorsAreShown(t *testing.T) {
	r := judged()
	r.Errors = []analyze.ErrorCount{{Code: 11000, Command: "insert", Namespace: "a.b", Count: 3}}
	says(t, r, "DuplicateKey insert on a.b 3")
}

func TestAVersion1ReportIsRendered(t *testing.T) {
	saved, err := os.ReadFile("../analyze/testdata/report-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	r, err := analyze.ReadReport(bytes.NewReader(saved))
	if err != nil {
		t.Fatal(err)
	}
	for _, style := range []Style{{}, {Full: true}, {Format: Markdown}, {Format: HTML}} {
		if page := rendered(t, r, style); !strings.Contains(page, "Verdict") || !strings.Contains(page, r.Findings[0].Rule) {
			t.Errorf("%+v:\n%s", style, page)
		}
	}
}

func TestNoFindingsSaysWhatItIsWorth(t *testing.T) {
	r := judged()
	says(t, r, "No findings.", "Every rule was checked in full.")
	for i := range 30 {
		r.Rules = append(r.Rules, analyze.RuleStatus{Rule: fmt.Sprint("r", i), Status: analyze.Unchecked, Reason: "TLS hides it.", Remedy: "Give the keys."})
	}
	r.Rules = append(r.Rules, analyze.RuleStatus{Rule: "p", Status: analyze.Partial, Reason: "Some is missing."})
	r.Warnings = []wire.Warning{{Message: "The file is cut."}}
	says(t, r, "No findings, but that means little: 31 of 32 rules", "Warning: The file is cut.",
		"Not checked: 30 rules (TLS hides it). Give the keys.", "Partly checked: p (some is missing).")
	r.Clients = nil
	says(t, r, "No findings, but there was nothing to judge")
}

func TestAHealthyReportShrinksToItsLines(t *testing.T) {
	r, busy := judged(found("note", finding.Info, "a"), found("remark", finding.Info, "a")), crowded(50, "name")
	r.ClientErrors, r.Incidents, r.Shapes = busy.ClientErrors, busy.Incidents, busy.Shapes
	r.Warnings = []wire.Warning{{Message: "The file is cut. " + strings.Repeat("Advice. ", 30)}}
	for i := range 36 {
		r.Rules = append(r.Rules, analyze.RuleStatus{Rule: fmt.Sprint("r", i), Status: analyze.Unchecked, Reason: fmt.Sprintf("It lacks input number %d.", i)})
	}
	report := rendered(t, r, Style{})
	if strings.Count(report, "\n") > healthyLines || !regexp.MustCompile(`(?s)note.*remark.*The file is cut.*rules\s+for\s+other\s+reasons`).MatchString(report) {
		t.Errorf("too long, or lacking:\n%s", report)
	}
}

func TestHTMLChartsTheServersOfFindingsFirst(t *testing.T) {
	f := found("r", finding.Warning, "a")
	f.Server = "db19"
	r := judged(f)
	r.Series = analyze.Series{Start: epoch, StepSeconds: 1, Operations: []int64{1}}
	for i := range 20 {
		r.Series.Servers = append(r.Series.Servers, analyze.ServerSeries{Address: fmt.Sprint("db", i), Operations: []int64{1}})
	}
	page := rendered(t, r, Style{Format: HTML})
	if strings.Count(page, "<h2>Server db") != maxServerCharts || !regexp.MustCompile(`(?s)Verdict.*Mend r/a.*Server db19.*Server db0`).MatchString(page) {
		t.Error(page)
	}
}
