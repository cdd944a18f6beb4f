package expr

import (
	"slices"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/calendar"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// zoneOf gives UTC for a missing value.
func zoneOf(_ string, v value) (*time.Location, error) {
	switch {
	case bsonx.IsNullish(v):
		return time.UTC, nil
	case v.Type != bsonx.TypeString:
		return nil, wrongType(40517, "timezone", "a string", v)
	}
	return calendar.Zone(bsonx.Text(v))
}

var checkZone = readable("", zoneOf)

var datePartSignature = signature{0, 40535, []param{{"date", 40539}, {"timezone", optional}}}

// datePart is an operator that gives what a format specifier stands for.
func datePart(specifier byte) operator {
	part := calendar.Field(specifier)
	return func(p *parser, name string, spec value) *node {
		var operands []*node
		if first, _ := bsonx.First(bsonx.Nested(spec)); spec.Type == bsonx.TypeDocument && !strings.HasPrefix(first, "$") {
			operands = p.arguments(datePartSignature, name, spec)
		} else if operands = p.operands(spec); len(operands) != 1 {
			return p.fail(40536, "%s accepts exactly one argument if given an array, but was given %d", name, len(operands))
		}
		return p.lazily(name, operands, func(c call) (value, error) {
			date, zone := argument(c, 0, implicitDate), time.UTC
			if c.given(1) {
				zone = argument(c, 1, partZoneOf)
			}
			switch {
			case c.stopped():
				return missing, nil
			case specifier == 'G':
				return bsonx.Int64(int64(part(calendar.In(date, zone)))), nil
			}
			return integer(part(calendar.In(date, zone))), nil
		}).checkEarly(1, readable(name, partZoneOf))
	}
}

func implicitDate(_ string, v value) (int64, error) { return coerceToDate(v) }

// partZoneOf is zoneOf with the error that the operators of [datePart] have for a wrong type.
func partZoneOf(name string, v value) (*time.Location, error) {
	if v.Type != bsonx.TypeString {
		return nil, wrongType(40533, name, "a string for the timezone", v)
	}
	return zoneOf(name, v)
}

// A part has a name and a format specifier.
type part struct {
	name      string
	specifier byte
}

var (
	naturalParts = []part{{"year", 'Y'}, {"month", 'm'}, {"day", 'd'}}
	isoParts     = []part{{"isoWeekYear", 'G'}, {"isoWeek", 'V'}, {"isoDayOfWeek", 'u'}}
	clockParts   = []part{{"hour", 'H'}, {"minute", 'M'}, {"second", 'S'}, {"millisecond", 'L'}}
)

var dateToPartsSignature = signature{40524, 40520, []param{{"date", 40522}, {"timezone", optional}, {"iso8601", optional}}}

func parseDateToParts(p *parser, name string, spec value) *node {
	return p.lazily(name, p.arguments(dateToPartsSignature, name, spec), func(c call) (value, error) {
		noDate := c.load(0)
		zone := argument(c, 1, zoneOf)
		switch {
		case c.load(2):
			return bsonx.Null, nil
		case c.given(2) && c.args[2].Type != bsonx.TypeBool:
			return c.wrongType(40521, "a bool for iso8601", c.args[2])
		case noDate:
			return bsonx.Null, nil
		}
		date, err := coerceToDate(c.args[0])
		parts := naturalParts
		if bsonx.Truthy(c.args[2]) {
			parts = isoParts
		}
		var out bsonx.Builder
		for _, part := range slices.Concat(parts, clockParts) {
			out.Add(part.name, integer(calendar.Field(part.specifier)(calendar.In(date, zone))))
		}
		return out.Document(), err
	}).optionEarly(1, checkZone)
}

func parseDateFromParts(p *parser, name string, spec value) *node {
	s := signature{40519, 40518, nil}
	for _, part := range slices.Concat(clockParts, naturalParts, isoParts, []part{{name: "timezone"}}) {
		s.params = append(s.params, param{part.name, optional})
	}
	all := p.arguments(s, name, spec)
	clock, natural, iso, zone := all[:4], all[4:7], all[7:10], all[10:]
	given := func(n *node) bool { return n != nil }
	isISO, day := iso[0] != nil, natural
	switch {
	case natural[0] == nil && !isISO:
		return p.fail(40516, "$dateFromParts requires either 'year' or 'isoWeekYear' to be present")
	case natural[0] != nil && slices.ContainsFunc(iso, given):
		return p.fail(40489, "$dateFromParts does not allow mixing natural dates with ISO dates")
	case isISO && slices.ContainsFunc(natural, given):
		return p.fail(40525, "$dateFromParts does not allow mixing ISO dates with natural dates")
	case isISO:
		day = iso
	}
	const zoneIndex = 7
	return p.lazily(name, slices.Concat(clock, day, zone), func(c call) (value, error) {
		return dateFromParts(c, isISO, zoneIndex)
	}).checkEarly(zoneIndex, checkZone)
}

// dateFromParts has the arguments hour, minute, second, millisecond, year, month or week, day, and timezone.
func dateFromParts(c call, isISO bool, zoneIndex int) (value, error) {
	const hour, minute, second, millisecond, year, monthOrWeek, day = 0, 1, 2, 3, 4, 5, 6
	parts := [...]int{monthOrWeek: 1, day: 1}
	var zone *time.Location
	for i := range parts {
		if i == year {
			zone = argument(c, zoneIndex, zoneOf)
		}
		null := c.load(i)
		n, whole := bsonx.ExactInt(c.args[i])
		switch {
		case null:
			return bsonx.Null, nil
		case !c.given(i):
			continue
		case !whole:
			return c.wrongType(40515, "parts that are integers", c.args[i])
		case i != year && i != second && i != millisecond && n != int64(int16(n)):
			return c.fail(31034, "requires parts from -32768 to 32767, found: %d", n)
		}
		parts[i] = int(n)
	}
	switch outOfRange := parts[year] < 1 || parts[year] > 9999; {
	case outOfRange && isISO:
		return c.fail(31095, "requires an isoWeekYear from 1 to 9999, found: %d", parts[year])
	case outOfRange:
		return c.fail(40523, "requires a year from 1 to 9999, found: %d", parts[year])
	case isISO:
		parts[monthOrWeek], parts[day] = 1, calendar.ISODay(parts[year], parts[monthOrWeek], parts[day])
	}
	wall := time.Date(parts[year], time.Month(parts[monthOrWeek]), parts[day], parts[hour], parts[minute],
		parts[second]+parts[millisecond]/1000, parts[millisecond]%1000*1e6, time.UTC)
	date, ok := calendar.Millis(calendar.Resolve(wall, zone))
	if !ok {
		return missing, errs.New(mongo.DurationOverflow, "$dateFromParts overflowed")
	}
	return bsonx.Date(date), nil
}

var dateToStringSignature = signature{18629, 18534, []param{{"date", 18628}, {"format", optional}, {"timezone", optional}, {"onNull", optional}}}

// checkFormat checks a format argument, which may be null.
func checkFormat(name string, format value, notString mongo.Code, check func(string) error) error {
	if !bsonx.IsNullish(format) && format.Type != bsonx.TypeString {
		return wrongType(notString, name, "that 'format' be a string", format)
	}
	return check(bsonx.Text(format))
}

// textual returns the node of $dateToString or $dateFromString. Their first
// three operands are the input, the format and the zone, and the fourth is
// onNull. convert is called when none of the three is null.
func (p *parser) textual(operands []*node, validate func(format value) error, convert func(f frame, input, format value, zone *time.Location) (value, error)) *node {
	return p.lazily("", operands, func(c call) (value, error) {
		noInput, noFormat := c.load(0), c.load(1)
		if err := validate(c.args[1]); err != nil {
			return missing, err
		}
		noZone := c.load(2)
		switch zone, err := zoneOf("", c.args[2]); {
		case err != nil:
			return missing, err
		case noInput:
			return orElse(c.frame, operands[3])
		case noFormat || noZone:
			return bsonx.Null, nil
		default:
			return convert(c.frame, c.args[0], c.args[1], zone)
		}
	}).checkEarly(2, checkZone)
}

func parseDateToString(p *parser, name string, spec value) *node {
	validate := func(format value) error { return checkFormat(name, format, 18533, calendar.CheckFormat) }
	return p.textual(p.arguments(dateToStringSignature, name, spec), validate, func(_ frame, input, format value, zone *time.Location) (value, error) {
		date, err := coerceToDate(input)
		if err != nil {
			return missing, err
		}
		layout := bsonx.Text(format)
		if format.Type == bsonx.TypeMissing {
			if layout = calendar.ISOFormat; zone != time.UTC {
				layout = strings.TrimSuffix(layout, "Z")
			}
		}
		text, err := calendar.Format(calendar.In(date, zone), layout)
		return bsonx.String(text), err
	})
}

var dateFromStringSignature = signature{40540, 40541, []param{
	{"dateString", 40542}, {"format", optional}, {"timezone", optional}, {"onNull", optional}, {"onError", optional},
}}

func parseDateFromString(p *parser, name string, spec value) *node {
	operands := p.arguments(dateFromStringSignature, name, spec)
	validate := func(format value) error { return checkFormat(name, format, 40684, calendar.CheckParseFormat) }
	return p.textual(operands, validate, func(f frame, input, format value, zone *time.Location) (value, error) {
		var date int64
		var err error
		switch {
		case input.Type != bsonx.TypeString:
			err = wrongType(mongo.ConversionFailure, name, "that 'dateString' be a string", input)
		case format.Type == bsonx.TypeMissing:
			date, err = calendar.Parse(bsonx.Text(input), zone)
		default:
			date, err = calendar.ParseFormat(bsonx.Text(input), bsonx.Text(format), zone)
		}
		return recoverWith(f, operands[4], bsonx.Date(date), err)
	})
}
