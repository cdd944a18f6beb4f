package calendar

import (
	"regexp"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// reading collects what a text says. Its keys are format specifiers, with 'z' for the offset in seconds.
type reading map[byte]int

func unparsable(text, why string) error {
	return errs.New(mongo.ConversionFailure, "Error parsing date string '%s'; %s", text, why)
}

// has counts how many of the fields were read.
func (r reading) has(fields string) int {
	count := 0
	for _, field := range []byte(fields) {
		if _, ok := r[field]; ok {
			count++
		}
	}
	return count
}

// date turns a reading into a date. zone is nil if none was given.
func (r reading) date(text string, zone *time.Location) (int64, error) {
	year, month, day := r['Y'], time.Month(r['m']), r['d']
	switch {
	case r.has("GVu") > 0:
		if r.has("G") == 0 || r.has("Ymdj") > 0 || r.has("V") > 0 && (r['V'] < 1 || r['V'] > 53) || r.has("u") > 0 && (r['u'] < 1 || r['u'] > 7) {
			return 0, unparsable(text, "the ISO week date is invalid or mixed with a natural date")
		}
		year, month, day = r['G'], time.January, ISODay(r['G'], max(r['V'], 1), max(r['u'], 1))
	case r.has("Yj") == 2:
		month, day = time.January, r['j']+1
	case r.has("Ymd") < 3:
		return 0, unparsable(text, "the date is incomplete")
	case month < time.January || month > time.December || time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Day() != day:
		return 0, unparsable(text, "the parsed date was invalid")
	}
	if r['H'] > 23 || r['M'] > 59 || r['S'] > 59 {
		return 0, unparsable(text, "the parsed time was invalid")
	}
	switch {
	case r.has("z") > 0 && zone != nil && zone != time.UTC:
		return 0, unparsable(text, "a time zone in the string cannot be combined with a timezone argument")
	case r.has("z") > 0 || zone == nil:
		zone = time.FixedZone("", r['z'])
	}
	return Resolve(time.Date(year, month, day, r['H'], r['M'], r['S'], r['L']*1e6, time.UTC), zone).UnixMilli(), nil
}

const (
	monthName = `(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)`
	ordinal   = `(?P<d>\d\d?)(?:st|nd|rd|th)?`
	zoneText  = `(?:(?:gmt|utc)?[+-]\d\d?(?::?\d\d)?|[a-z]{1,4}\b)`
)

// phrase compiles a pattern that matches at the start of a text. A group is
// named for the specifier that it reads, and 'p' reads am or pm.
func phrase(pattern string) *regexp.Regexp { return regexp.MustCompile(`(?i)^` + pattern) }

// phrases are the parts of which a date without a format is made, in any order. The first to match is taken.
var phrases = []*regexp.Regexp{
	phrase(`(?P<Y>[+-]?\d{4})-(?P<m>\d\d?)-(?P<d>\d\d?)`),
	phrase(`(?P<Y>\d{4})/(?P<m>\d\d?)/(?P<d>\d\d?)`),
	phrase(`(?P<G>\d{4})-?W(?P<V>\d\d)(?:-?(?P<u>\d))?`),
	phrase(`(?P<Y>\d{4})(?P<m>\d\d)(?P<d>\d\d)(?:T?(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d))?`),
	phrase(`(?P<Y>\d{4})-(?P<b>` + monthName + `)-(?P<d>\d\d)`),
	phrase(`(?P<Y>\d{4})-(?P<m>\d\d?)(?P<first>)\b`),
	phrase(`(?P<m>\d\d?)/(?P<d>\d\d?)/(?P<Y>\d{4}|\d\d)`),
	phrase(`(?P<d>\d\d?)[.-](?P<m>\d\d?)[.-](?P<Y>\d{4})`),
	phrase(`(?P<Y>\d\d)-(?P<m>\d\d?)-(?P<d>\d\d?)`),
	phrase(ordinal + `[ .-]*(?P<b>` + monthName + `)[ .,-]*(?P<Y>\d{4}|\d\d\b)`),
	phrase(`(?P<b>` + monthName + `)[ .-]*(?P<Y>\d{4})(?P<first>)`),
	phrase(`(?P<b>` + monthName + `)[ .-]*` + ordinal + `[ .,-]+(?P<Y>\d{4})`),
	phrase(`(?P<b>` + monthName + `) ` + ordinal + ` (?P<H>\d\d):(?P<M>\d\d):(?P<S>\d\d) (?:(?P<z>` + zoneText + `) )?(?P<Y>\d{4})`),
	phrase(`(?P<H>\d\d?)(?::(?P<M>\d\d)(?::(?P<S>\d\d))?)? ?(?P<p>[ap])\.?m\b\.?`),
	phrase(`T?(?P<H>\d\d?)[:.](?P<M>\d\d?)(?:[:.](?P<S>\d\d?)(?:\.(?P<L>\d+))?)?`),
	phrase(`T(?P<H>\d\d)(?:(?P<M>\d\d)(?P<S>\d\d)?)?`),
	phrase(`(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b`),
	phrase(`(?P<z>` + zoneText + `)`),
}

// Parse reads a date in ISO 8601 or another common notation. zone is nil if none was given.
func Parse(text string, zone *time.Location) (int64, error) {
	r := reading{}
	for rest := text; ; {
		if rest = strings.TrimLeft(rest, " \t\n,"); rest == "" {
			return r.date(text, zone)
		}
		length := 0
		for _, pattern := range phrases {
			if match := pattern.FindStringSubmatch(rest); match != nil {
				if r.takeAll(pattern.SubexpNames(), match) {
					length = len(match[0])
				}
				break
			}
		}
		if length == 0 {
			return 0, unparsable(text, "unexpected '"+rest+"'")
		}
		rest = rest[length:]
	}
}

// takeAll records a phrase's groups. It fails for a field that was already read.
func (r reading) takeAll(names, match []string) bool {
	for i, name := range names {
		switch {
		case name == "first":
			r['d'] = 1
		case name == "" || match[i] == "":
		case r.has(name) > 0 || !r.take(name[0], match[i]):
			return false
		}
	}
	return true
}

// abbreviations are the zone names that a text may hold, with their hours east of UTC.
var abbreviations = map[string]int{
	"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3,
	"jst": 9, "kst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13, "hst": -10, "akst": -9, "akdt": -8,
	"pst": -8, "pdt": -7, "mst": -7, "mdt": -6, "cst": -6, "cdt": -5, "est": -5, "edt": -4,
}

var zoneOffset = regexp.MustCompile(`([+-])(\d\d??):?(\d\d)?$`)

func (r reading) take(field byte, text string) bool {
	text = strings.ToLower(text)
	switch field {
	case 'b', 'B':
		r['m'] = strings.Index("jan feb mar apr may jun jul aug sep oct nov dec", text[:3])/4 + 1
	case 'L':
		r['L'] = atoi((text + "00")[:3])
	case 'Z':
		r['z'] = atoi(text) * 60
	case 'p':
		hour := r['H']
		r['H'] = hour%12 + 12*strings.Index("ap", text)
		return hour >= 1 && hour <= 12
	case 'z':
		if parts := zoneOffset.FindStringSubmatch(text); parts != nil {
			r['z'] = offsetSeconds(parts[1], parts[2], parts[3])
			return true
		}
		hours, known := abbreviations[text]
		r['z'] = hours * 3600
		return known
	case 'Y':
		if r['Y'] = atoi(text); len(text) == 2 {
			r['Y'] = 1970 + (r['Y']+30)%100
		}
	default:
		r[field] = atoi(text)
	}
	return true
}

// specifiers holds what each specifier of a format matches.
var specifiers = map[byte]*regexp.Regexp{
	'Y': phrase(`\d{4}`), 'G': phrase(`\d{1,4}`), 'j': phrase(`\d{1,3}`), 'L': phrase(`\d{1,3}`), 'u': phrase(`\d`),
	'm': phrase(`\d\d?`), 'd': phrase(`\d\d?`), 'H': phrase(`\d\d?`), 'V': phrase(`\d\d?`), 'M': phrase(`\d\d`), 'S': phrase(`\d\d`),
	'b': phrase(monthName), 'B': phrase(monthName), 'z': phrase(zoneText), 'Z': phrase(`[+-]\d{1,4}`), '%': phrase(`%`),
}

// ParseFormat reads a date in a format that [CheckParseFormat] has passed.
func ParseFormat(text, format string, zone *time.Location) (int64, error) {
	r, rest := reading{}, text
	for i := 0; i < len(format); i++ {
		found := format[i : i+1]
		if format[i] == '%' {
			i++
			if found = specifiers[format[i]].FindString(rest); found == "" || !r.take(format[i], found) {
				return 0, unparsable(text, "nothing matches %"+format[i:i+1])
			}
		}
		var ok bool
		if rest, ok = strings.CutPrefix(rest, found); !ok {
			return 0, unparsable(text, "format literal not found")
		}
	}
	if rest != "" {
		return 0, unparsable(text, "trailing data")
	}
	return r.date(text, zone)
}
