package expr

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// This file converts between strings and binary data.

const (
	uuidSubtype = 4
	uuidSize    = 16
)

func parseSubtype(v value) (byte, error) {
	subtype, whole := int32Of(v)
	switch {
	case bsonx.IsNullish(v):
		return 0, nil
	case !bsonx.IsNumber(v):
		return 0, wrongType(4341108, "$convert", "a numeric subtype", v)
	case !whole:
		return 0, errs.New(4341106, "In $convert, numeric 'subtype' argument is not an integer")
	case subtype < 0 || subtype > 255 || subtype > 8 && subtype < 128:
		return 0, errs.New(4341107, "In $convert, numeric value for 'subtype' does not correspond to a BinData type: %d", subtype)
	}
	return byte(subtype), nil
}

func parseBinaryFormat(v value) (string, error) {
	switch format := bsonx.Text(v); {
	case bsonx.IsNullish(v):
		return "", nil
	case v.Type != bsonx.TypeString:
		return "", wrongType(4341114, "$convert", "a string for 'format'", v)
	case format == "auto", format == "base64", format == "base64url", format == "hex", format == "utf8", format == "uuid":
		return format, nil
	default:
		return "", errs.New(4341125, "Invalid 'format' argument for $convert: %s", format)
	}
}

var errNoFormat = errs.New(4341115, "a format must be specified when converting between 'string' and 'binData'")

func (t target) toBinary(v value) (value, error) {
	subtype, err := parseSubtype(t.subtype)
	if err != nil {
		return missing, err
	}
	if v.Type == bsonx.TypeBinary {
		if v.Data[4] != subtype {
			return cannotConvert("Conversions between different BinData subtypes are not supported")
		}
		return v, nil
	}
	var data []byte
	switch text := bsonx.Text(v); t.format {
	case "":
		return missing, errNoFormat
	case "base64":
		data, err = base64.StdEncoding.DecodeString(text)
	case "base64url":
		data, err = base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	case "hex":
		data, err = hex.DecodeString(text)
	case "utf8":
		data = []byte(text)
	case "uuid":
		if data, err = hex.DecodeString(strings.ReplaceAll(text, "-", "")); len(data) != uuidSize || !strings.EqualFold(uuidText(data), text) {
			return cannotConvert("Invalid UUID string '%s'", text)
		}
	default:
		return cannotConvert("Invalid format '%s'", t.format)
	}
	if err != nil || (t.format == "uuid") != (subtype == uuidSubtype) {
		return cannotConvert("Failed to parse BinData as %s of subtype %d", t.format, subtype)
	}
	return bsonx.Binary(subtype, data), nil
}

func (t target) fromBinary(v value) (value, error) {
	data := v.Data[5:]
	isUUID := v.Data[4] == uuidSubtype && len(data) == uuidSize
	switch format := t.format; {
	case format == "":
		return missing, errNoFormat
	case isUUID && (format == "uuid" || format == "auto"):
		return bsonx.String(uuidText(data)), nil
	case format == "base64" || format == "auto":
		return bsonx.String(base64.StdEncoding.EncodeToString(data)), nil
	case format == "base64url":
		return bsonx.String(base64.RawURLEncoding.EncodeToString(data)), nil
	case format == "hex":
		return bsonx.String(fmt.Sprintf("%X", data)), nil
	case format == "utf8" && utf8.Valid(data):
		return bsonx.String(string(data)), nil
	}
	return cannotConvert("BinData is not valid as %s", t.format)
}

func uuidText(b []byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
