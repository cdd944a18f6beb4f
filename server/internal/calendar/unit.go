package calendar

import (
	"time"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// Unit is a unit of time: so many months, so many days, or so many milliseconds.
type Unit struct{ months, days, millis int64 }

const dayMillis = 24 * 3600 * 1000

var units = map[string]Unit{
	"year": {months: 12}, "quarter": {months: 3}, "month": {months: 1},
	"week": {days: 7}, "day": {days: 1},
	"hour": {millis: 3600 * 1000}, "minute": {millis: 60 * 1000}, "second": {millis: 1000}, "millisecond": {millis: 1},
}

// ParseUnit reads a unit's name.
func ParseUnit(name string) (Unit, error) {
	unit, ok := units[name]
	if !ok {
		return unit, errs.New(mongo.FailedToParse, "unknown time unit value: %s", name)
	}
	return unit, nil
}

// IsWeek reports whether the unit is the one for which the start of the week matters.
func (u Unit) IsWeek() bool { return u.days == 7 }

// Millis is the unit's usual length, and 0 for months and longer.
func (u Unit) Millis() int64 { return u.millis + u.days*dayMillis }

// span is the number of units in about the range of dates, which is 585 million years.
func (u Unit) span() int64 {
	const years = 584_942_417
	switch {
	case u.months > 0:
		return years * 12 / u.months
	case u.millis == 1:
		return 1<<63 - 1
	}
	return years * 366 * (dayMillis / 1000) / (u.Millis() / 1000)
}

// Add moves a date. Days and months keep the time on the zone's clocks, and a
// month that is too short gives its last day.
func Add(date int64, unit Unit, amount int64, zone *time.Location) (int64, error) {
	if unit.millis != 1 && (amount >= unit.span() || amount <= -unit.span()) {
		return 0, errs.New(5976500, "invalid dateAdd 'amount' parameter value: %d", amount)
	}
	if unit.millis != 1 && date%1000 < 0 {
		date -= 1000 // MongoDB 8.0 loses a second on a date before 1970 that has a fraction.
	}
	t := In(date, zone)
	switch {
	case unit.millis > 0:
		millis := amount * unit.millis
		if sum := date + millis; millis/unit.millis == amount && (sum > date) == (millis > 0) {
			return sum, nil
		}
	default:
		year, month, day := t.Date()
		if unit.months > 0 {
			months := int64(month) - 1 + amount*unit.months
			year, month = year+int(floorDiv(months, 12)), time.Month(months-12*floorDiv(months, 12)+1)
			day = min(day, time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day())
		}
		wall := time.Date(year, month, day+int(amount*unit.days), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), time.UTC)
		moved, ok := withOffsetOf(t, wall)
		if !ok {
			moved = Resolve(wall, zone)
		}
		if sum, ok := Millis(moved); ok {
			return sum, nil
		}
	}
	return 0, errs.New(5166406, "dateAdd overflowed")
}

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

// ordinal numbers the units of the calendar that t falls in.
func (u Unit) ordinal(t time.Time, weekStart time.Weekday) int64 {
	if u.months > 0 {
		return floorDiv(int64(t.Year())*12+int64(t.Month())-1, u.months)
	}
	_, offset := t.Zone()
	day := floorDiv(t.Unix()+int64(offset), dayMillis/1000)
	return floorDiv(day+int64(time.Thursday-weekStart), u.days) // Day 0 was a Thursday.
}

// Diff counts the boundaries of a unit that lie between two dates.
func Diff(start, end int64, unit Unit, zone *time.Location, weekStart time.Weekday) (int64, error) {
	from, to := In(start, zone), In(end, zone)
	switch unit.millis {
	case 0:
		return unit.ordinal(to, weekStart) - unit.ordinal(from, weekStart), nil
	case 1:
		if (end-start < end) != (start > 0) {
			return 0, errs.New(5166308, "dateDiff overflowed")
		}
		return end - start, nil
	}
	seconds := unit.millis / 1000
	_, fromOffset := from.Zone()
	_, toOffset := to.Zone()
	onClocks := floorDiv(to.Unix()+int64(toOffset), seconds) - floorDiv(from.Unix()+int64(fromOffset), seconds)
	return onClocks + int64(fromOffset-toOffset)/seconds, nil
}

// Truncate returns the start of the bin that holds a date. Bins are counted
// from the start of the year 2000 in the zone, or of its first whole week.
func Truncate(date int64, unit Unit, binSize int64, zone *time.Location, weekStart time.Weekday) (int64, error) {
	origin := time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
	if unit.millis > 0 {
		return truncateMillis(date, Resolve(origin, zone).UnixMilli(), unit, binSize)
	}
	if binSize > 100_000_000_000 {
		return 0, errs.New(5439006, "dateTrunc unsupported binSize value")
	}
	if unit.IsWeek() {
		origin = origin.AddDate(0, 0, int(weekStart+7-origin.Weekday())%7)
	}
	count := floorDiv(unit.ordinal(In(date, zone), weekStart)-unit.ordinal(origin, weekStart), binSize) * binSize
	start, ok := Millis(Resolve(origin.AddDate(0, int(count*unit.months), int(count*unit.days)), zone))
	if !ok {
		return 0, errs.New(5439004, "dateTrunc overflowed")
	}
	return start, nil
}

func truncateMillis(date, origin int64, unit Unit, binSize int64) (int64, error) {
	width := binSize * unit.millis
	if width/unit.millis != binSize {
		return 0, errs.New(5439002, "dateTrunc overflowed")
	}
	if date-origin > date {
		return 0, errs.New(5439000, "dateTrunc overflowed")
	}
	start := floorDiv(date-origin, width)*width + origin
	if start > date {
		return 0, errs.New(5439001, "dateTrunc overflowed")
	}
	return start, nil
}
