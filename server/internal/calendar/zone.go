// Package calendar does MongoDB's date arithmetic, formatting and parsing.
// A date is milliseconds since the Unix epoch.
package calendar

import (
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // The binary must know the zones on a machine that does not.

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

var (
	offsetSyntax = regexp.MustCompile(`^([+-])(\d\d)(?::?(\d\d))?$`)
	nameSyntax   = regexp.MustCompile(`^[A-Z][\w+-]*(/[A-Z][\w+-]*)*$`)
	// zones has room for all the Olson names.
	zones, _ = lru.New[string, *time.Location](1024)
)

// Zone returns the zone with an Olson name, or an offset such as +05:30, +0530 or +05.
func Zone(name string) (*time.Location, error) {
	if cached, ok := zones.Get(name); ok {
		return cached, nil
	}
	if parts := offsetSyntax.FindStringSubmatch(name); parts != nil {
		return time.FixedZone("", offsetSeconds(parts[1], parts[2], parts[3])), nil
	}
	if name != "Local" && nameSyntax.MatchString(name) {
		name = strings.Clone(name)
		if zone, err := time.LoadLocation(name); err == nil {
			zones.Add(name, zone)
			return zone, nil
		}
	}
	return nil, errs.New(40485, "unrecognized time zone identifier: %q", name)
}

func offsetSeconds(sign, hours, minutes string) int {
	seconds := atoi(hours)*3600 + atoi(minutes)*60
	if sign == "-" {
		return -seconds
	}
	return seconds
}

// atoi reads digits that a pattern has matched, and gives 0 for none.
func atoi(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// In returns a date as a zone's clocks show it.
func In(date int64, zone *time.Location) time.Time { return time.UnixMilli(date).In(zone) }

// Resolve returns the moment at which a zone's clocks show wall, which is
// given as if in UTC. A time that is skipped moves forward, and of one that is
// repeated it takes the second, where [time.Date] promises neither.
func Resolve(wall time.Time, zone *time.Location) time.Time {
	const day = 24 * time.Hour
	if t, ok := withOffsetOf(wall.Add(day).In(zone), wall); ok {
		return t
	}
	t, _ := withOffsetOf(wall.Add(-day).In(zone), wall)
	return t
}

// withOffsetOf reads wall at the offset that model has, and reports whether that is then in force.
func withOffsetOf(model, wall time.Time) (time.Time, bool) {
	_, offset := model.Zone()
	t := wall.Add(-time.Duration(offset) * time.Second).In(model.Location())
	_, actual := t.Zone()
	return t, actual == offset
}

// Millis converts a moment to a date, and reports whether it is in range.
func Millis(t time.Time) (int64, bool) {
	date := t.UnixMilli()
	return date, time.UnixMilli(date).Unix() == t.Unix()
}

// ISOWeekday is 1 for Monday and 7 for Sunday.
func ISOWeekday(t time.Time) int { return (int(t.Weekday())+6)%7 + 1 }

// Week counts weeks from the year's first Sunday, before which it is 0.
func Week(t time.Time) int { return (t.YearDay() + 6 - int(t.Weekday())) / 7 }

// ISODay returns the day of January, however large or negative, on which a day of an ISO week falls.
func ISODay(year, week, weekday int) int {
	fourth := time.Date(year, time.January, 4, 0, 0, 0, 0, time.UTC)
	return 4 - ISOWeekday(fourth) + (week-1)*7 + weekday
}

// Weekday reads a day's English name or its first three letters, in any case.
func Weekday(name string) (time.Weekday, bool) {
	for day := range time.Saturday + 1 {
		if strings.EqualFold(name, day.String()) || strings.EqualFold(name, day.String()[:3]) {
			return day, true
		}
	}
	return 0, false
}
