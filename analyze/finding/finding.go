// Package finding defines what a rule reports. It is plain data that
// round-trips through JSON.
//
// Names and addresses in a finding's sentences come from the capture, so
// escape them for wherever they are shown. Document values appear only as
// [captured.Value].
package finding

import (
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
)

// Finding is one fault, with all its cases grouped.
type Finding struct {
	// ID is the rule and the [Where] as one string. It is unique in a report,
	// and the same in every report of one run.
	ID       string   `json:"id"`
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	// Subject is Where in words.
	Subject string `json:"subject"`
	Where
	// Count is in the rule's own unit, which Unit names: "connections", "documents".
	Count int64  `json:"count"`
	Unit  string `json:"unit"`
	// Summary says what is wrong and why, and Advice what to change.
	Summary string `json:"summary"`
	Advice  string `json:"advice"`
	// Cause names the variant of the fault, where a rule tells several apart.
	Cause string `json:"cause,omitempty"`
	// Metrics holds the rule's figures. Rules that count recurring events give "per_second".
	Metrics  map[string]float64 `json:"metrics"`
	First    time.Time          `json:"first"`
	Last     time.Time          `json:"last"`
	Timeline Timeline           `json:"timeline"`
	// Period is set when the cases recur on a schedule.
	Period   *Period    `json:"period,omitempty"`
	Evidence []Evidence `json:"evidence"`
	// EvidenceOmitted counts the cases that Evidence leaves out.
	EvidenceOmitted int64 `json:"evidence_omitted"`
	// Story has the finding's turning points. A saved report has them among its incidents.
	Story []Moment `json:"-"`
	// Causes and Effects point to other findings of the same report.
	Causes  []Link `json:"causes"`
	Effects []Link `json:"effects"`
	// Decode is the shell command that lists the operations behind the finding.
	// It is empty when there is no file to decode.
	Decode string `json:"decode,omitempty"`
	// Accepted is set when the configuration accepts the finding, so that no
	// gate trips on it. AcceptedBecause is the reason given there.
	Accepted        bool   `json:"accepted"`
	AcceptedBecause string `json:"accepted_because,omitempty"`
}

// Recurring reports whether the finding counts events, which have a rate, rather than a lasting state such as a missing index.
func (f *Finding) Recurring() bool {
	_, hasRate := f.Metrics["per_second"]
	return hasRate
}

// Where locates a finding. Each rule fills the fields that it groups by.
// Rule, Application and Namespace are what stays the same between two
// recordings of one system; addresses need not.
type Where struct {
	Application string `json:"application,omitempty"`
	Driver      string `json:"driver,omitempty"`
	// Client is an address without a port, and Server one with.
	Client    string `json:"client,omitempty"`
	Server    string `json:"server,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Detail tells apart findings that agree in all else: a command, an error
	// code, the fields of a query.
	Detail string `json:"detail,omitempty"`
}

// Evidence is one place in the input that shows the fault.
type Evidence struct {
	Time time.Time `json:"time"`
	File string    `json:"file"`
	// Frame is Wireshark's frame number, a record number, or a line of a log.
	Frame int64 `json:"frame"`
	// Logged is set if File is a server log.
	Logged bool `json:"logged,omitempty"`
	// Connection is the number that the decode command shows.
	Connection uint64 `json:"connection"`
	Note       string `json:"note"`
	// Values are the ids and other captured values that the note speaks of.
	Values []Value `json:"values,omitempty"`
	// Related holds the other frames of the case, in the same or an earlier file.
	Related []Place `json:"related,omitempty"`
}

// Moment is a turning point of a finding.
type Moment struct {
	Time  time.Time
	File  string
	Frame int64
	Text  string
	// Namespace and Index are what Text speaks of, if anything.
	Namespace string
	Index     string `captured:"index"`
}

// Value is a captured value with a label, such as "_id".
type Value struct {
	Name  string         `json:"name"`
	Value captured.Value `json:"value"`
}

// Place is a frame of an input.
type Place struct {
	File  string `json:"file"`
	Frame int64  `json:"frame"`
}

// Timeline counts a finding's cases in equal steps of time.
type Timeline struct {
	Start       time.Time `json:"start"`
	StepSeconds float64   `json:"step_seconds"`
	Counts      []int64   `json:"counts"`
}

// Period describes cases that recur on a schedule.
type Period struct {
	Seconds float64 `json:"seconds"`
	// Share is the part of the cases, or of the pauses between them, that keeps the schedule.
	Share float64 `json:"share"`
	// Text is a sentence such as "83% fall in minutes :00 and :01 of the hour."
	Text string `json:"text"`
}

// Link points to a related finding.
type Link struct {
	ID      string `json:"id"`
	Rule    string `json:"rule"`
	Subject string `json:"subject"`
}

// Severity says how bad a finding is.
type Severity string

// The severities, from least to most severe.
const (
	Info    Severity = "info"
	Warning Severity = "warning"
	Error   Severity = "error"
)

// ParseSeverity reads a severity's name.
func ParseSeverity(name string) (Severity, error) {
	if s := Severity(name); s.Rank() > 0 {
		return s, nil
	}
	return "", fmt.Errorf("unknown severity %q: use info, warning or error", name)
}

// Rank orders severities: the more severe, the higher. It is 0 for an unknown one.
func (s Severity) Rank() int { return slices.Index([]Severity{Info, Warning, Error}, s) + 1 }
