package expr

import (
	"math"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/calendar"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

func unitOf(name string, v value) (calendar.Unit, error) {
	if v.Type != bsonx.TypeString {
		return calendar.Unit{}, wrongType(5439013, name, "'unit' to be a string", v)
	}
	return calendar.ParseUnit(bsonx.Text(v))
}

// weekStartOf gives Sunday for a missing value.
func weekStartOf(name string, v value) (time.Weekday, error) {
	day, ok := calendar.Weekday(bsonx.Text(v))
	switch {
	case ok || v.Type == bsonx.TypeMissing:
		return day, nil
	case v.Type != bsonx.TypeString:
		return 0, wrongType(5439015, name, "'startOfWeek' to be a string", v)
	}
	return 0, errs.New(5439016, "%s parameter 'startOfWeek' value cannot be recognized as a day of a week: %s", name, bsonx.Text(v))
}

func binSizeOf(name string, v value) (int64, error) {
	size, whole := bsonx.ExactInt(v)
	switch {
	case v.Type == bsonx.TypeMissing:
		return 1, nil
	case !whole:
		return 0, wrongType(5439017, name, "'binSize' to be a 64-bit integer", v)
	case size <= 0:
		return 0, errs.New(5439018, "%s requires 'binSize' to be greater than 0, but got value %d", name, size)
	}
	return size, nil
}

// readable makes an early check of a function that reads an argument. It lets null pass.
func readable[T any](name string, read func(name string, v value) (T, error)) func(value) error {
	return func(v value) (err error) {
		if !bsonx.IsNullish(v) {
			_, err = read(name, v)
		}
		return err
	}
}

// date reads argument i, which has been loaded. A value that is no date stops the call.
func (c call) date(i int, notDate mongo.Code) int64 {
	if c.stopped() {
		return 0
	}
	date, err := coerceToDate(c.args[i])
	if err != nil {
		*c.failure = wrongType(notDate, c.name, "a date", c.args[i])
	}
	return date
}

// calendarOptions loads the last two arguments of $dateDiff and $dateTrunc:
// timezone, and startOfWeek, which only weeks need.
func (c call) calendarOptions(unit calendar.Unit) (_ *time.Location, weekStart time.Weekday) {
	const timezone, startOfWeek = 3, 4
	if unit.IsWeek() {
		weekStart = argument(c, startOfWeek, weekStartOf)
	}
	return argument(c, timezone, zoneOf), weekStart
}

var dateShiftSignature = signature{5166400, 5166401, []param{{"startDate", 5166402}, {"unit", 5166402}, {"amount", 5166402}, {"timezone", optional}}}

func dateShift(sign int64) operator {
	return func(p *parser, name string, spec value) *node {
		return p.lazily(name, p.arguments(dateShiftSignature, name, spec), func(c call) (value, error) {
			return shiftDate(c, sign)
		}).optionEarly(1, readable(name, unitOf)).optionEarly(3, checkZone)
	}
}

func shiftDate(c call, sign int64) (value, error) {
	c.need(0)
	unit := argument(c, 1, unitOf)
	c.need(2)
	zone, date := argument(c, 3, zoneOf), c.date(0, 5166403)
	amount, whole := bsonx.ExactInt(c.args[2])
	switch {
	case c.stopped():
		return missing, nil
	case !whole:
		return c.wrongType(5166405, "an integer amount of time units", c.args[2])
	case sign < 0 && amount == math.MinInt64:
		return c.fail(6045000, "has an invalid 'amount': %d", amount)
	}
	date, err := calendar.Add(date, unit, sign*amount, zone)
	return bsonx.Date(date), err
}

var dateDiffSignature = signature{5166301, 5166302, []param{
	{"startDate", 5166303}, {"endDate", 5166304}, {"unit", 5166305}, {"timezone", optional}, {"startOfWeek", optional},
}}

func parseDateDiff(p *parser, name string, spec value) *node {
	return p.lazily(name, p.arguments(dateDiffSignature, name, spec), dateDiff).
		optionEarly(2, readable(name, unitOf)).optionEarly(4, readable(name, weekStartOf)).optionEarly(3, checkZone)
}

func dateDiff(c call) (value, error) {
	c.need(0)
	c.need(1)
	unit := argument(c, 2, unitOf)
	zone, weekStart := c.calendarOptions(unit)
	start, end := c.date(0, 5166307), c.date(1, 5166307)
	if c.stopped() {
		return missing, nil
	}
	count, err := calendar.Diff(start, end, unit, zone, weekStart)
	return bsonx.Int64(count), err
}

var dateTruncSignature = signature{5439007, 5439008, []param{
	{"date", 5439009}, {"unit", 5439010}, {"binSize", optional}, {"timezone", optional}, {"startOfWeek", optional},
}}

func parseDateTrunc(p *parser, name string, spec value) *node {
	return p.lazily(name, p.arguments(dateTruncSignature, name, spec), dateTrunc).
		optionEarly(3, checkZone).optionEarly(1, readable(name, unitOf)).
		optionEarly(4, readable(name, weekStartOf)).optionEarly(2, readable(name, binSizeOf))
}

func dateTrunc(c call) (value, error) {
	c.need(0)
	unit, binSize := argument(c, 1, unitOf), argument(c, 2, binSizeOf)
	zone, weekStart := c.calendarOptions(unit)
	date := c.date(0, 5439012)
	if c.stopped() {
		return missing, nil
	}
	date, err := calendar.Truncate(date, unit, binSize, zone, weekStart)
	return bsonx.Date(date), err
}
