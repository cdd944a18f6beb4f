package selection

import (
	"errors"
	"strings"
	"time"
)

type momentKind uint8

const (
	unset momentKind = iota
	absolute
	afterStart
	timeOfDay
)

// Moment is one end of a time window. It is a command-line flag's value.
type Moment struct {
	kind   momentKind
	at     time.Time
	offset time.Duration
	text   string
}

var dateLayouts = []string{
	"2006-01-02 15:04:05Z07:00", "2006-01-02 15:04Z07:00", "2006-01-02 15:04:05", "2006-01-02 15:04", time.DateOnly,
}

// Set reads a date and time, a time of day, or a duration from the start of
// the capture. Times without a zone are UTC, as in reports.
func (m *Moment) Set(text string) error {
	if offset, err := time.ParseDuration(text); err == nil && offset >= 0 {
		*m = Moment{kind: afterStart, offset: offset, text: text}
		return nil
	}
	bare := strings.Replace(strings.TrimSuffix(text, " UTC"), "T", " ", 1)
	for _, layout := range dateLayouts {
		if at, err := time.Parse(layout, bare); err == nil {
			*m = Moment{kind: absolute, at: at, text: text}
			return nil
		}
	}
	for _, layout := range []string{time.TimeOnly, "15:04"} {
		if at, err := time.Parse(layout, bare); err == nil {
			*m = Moment{kind: timeOfDay, offset: at.Sub(at.Truncate(24 * time.Hour)), text: text}
			return nil
		}
	}
	return errors.New("want a time such as 2026-08-14T09:00:00Z or 09:00:30 (UTC), or a time into the capture such as 90s")
}

func (m *Moment) String() string { return m.text }

// Type names the value in a flag's help.
func (m *Moment) Type() string { return "TIME" }

// Time returns the moment, or false while it is unset or not yet anchored.
func (m *Moment) Time() (time.Time, bool) { return m.at, m.kind == absolute }

func (m *Moment) fallBackTo(t time.Time) {
	switch {
	case m.text != "" || m.at.Equal(t):
	case t.IsZero():
		*m = Moment{}
	default:
		m.kind, m.at = absolute, t
	}
}

func (m *Moment) anchor(start time.Time) {
	switch m.kind {
	case afterStart:
		m.kind, m.at = absolute, start.Add(m.offset)
	case timeOfDay:
		m.kind, m.at = absolute, start.Truncate(24*time.Hour).Add(m.offset)
		// In a capture that begins at 23:50, 00:10 means the next day.
		if start.Sub(m.at) > 12*time.Hour {
			m.at = m.at.Add(24 * time.Hour)
		}
	}
}
