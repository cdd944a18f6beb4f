package expr

import (
	"math"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/number"
)

// operators holds every expression operator of MongoDB 8.0. It is filled in
// init because operators parse their operands through it.
var operators map[string]operator

func init() {
	inf := math.Inf(1)
	operators = map[string]operator{
		// Variables and constants.
		"$let": parseLet, "$literal": parseLiteral, "$const": parseLiteral, "$expr": parseExpr,
		"$rand": parseRand, "$meta": parseMeta,

		// Logic and comparison.
		"$and": connective(false), "$or": connective(true), "$not": fixed(1, not),
		"$cond": parseCond, "$ifNull": parseIfNull, "$switch": parseSwitch,
		"$cmp": comparison(bsonx.Int32(-1), bsonx.Int32(0), bsonx.Int32(1)),
		"$eq":  comparison(no, yes, no), "$ne": comparison(yes, no, yes),
		"$lt": comparison(yes, no, no), "$lte": comparison(yes, yes, no),
		"$gt": comparison(no, no, yes), "$gte": comparison(no, yes, yes),

		// Arithmetic.
		"$add": chain(leftOnly, add), "$multiply": chain(leftOnly, multiply),
		"$subtract": fixed(2, nullable(subtract)), "$divide": fixed(2, nullable(divide)), "$mod": fixed(2, nullable(mod)),
		"$abs": numeric(abs), "$ceil": numeric(toWhole(number.Ceiling)), "$floor": numeric(toWhole(number.Floor)),
		"$round": ranged(1, 2, toPlaces(number.HalfEven)), "$trunc": ranged(1, 2, toPlaces(number.TowardZero)),
		"$sqrt": numeric(sqrt), "$pow": fixed(2, nullable(pow)), "$exp": bounded(number.Exp, -inf, inf),
		"$ln": logarithm(number.Ln, 28766), "$log10": logarithm(number.Log10, 28761), "$log": fixed(2, nullable(log)),

		// Trigonometry.
		"$sin": periodic(number.Sin), "$cos": periodic(number.Cos), "$tan": periodic(number.Tan),
		"$asin": bounded(number.Asin, -1, 1), "$acos": bounded(number.Acos, -1, 1), "$atan": bounded(number.Atan, -inf, inf),
		"$sinh": bounded(number.Sinh, -inf, inf), "$cosh": bounded(number.Cosh, -inf, inf), "$tanh": bounded(number.Tanh, -inf, inf),
		"$asinh": bounded(number.Asinh, -inf, inf), "$acosh": bounded(number.Acosh, 1, inf), "$atanh": bounded(number.Atanh, -1, 1),
		"$atan2":            parseAtan2,
		"$degreesToRadians": scaling(math.Pi/180, "0.01745329251994329576923690768488613"),
		"$radiansToDegrees": scaling(180/math.Pi, "57.29577951308232087679815481410517"),

		// Bits.
		"$bitAnd": bitwise(-1, func(a, b int64) int64 { return a & b }),
		"$bitOr":  bitwise(0, func(a, b int64) int64 { return a | b }),
		"$bitXor": bitwise(0, func(a, b int64) int64 { return a ^ b }),
		"$bitNot": numeric(bitNot),

		// Strings.
		"$concat": chain(associative, concat), "$split": fixed(2, nullable(split)), "$strcasecmp": fixed(2, strcasecmp),
		"$toLower": fixed(1, changeCase('A', 'a')), "$toUpper": fixed(1, changeCase('a', 'A')),
		"$strLenBytes": fixed(1, strLenBytes), "$strLenCP": fixed(1, strLenCP),
		"$substr": fixed(3, substrBytes), "$substrBytes": fixed(3, substrBytes), "$substrCP": fixed(3, substrCP),
		"$indexOfBytes": ranged(2, 4, indexOfBytes), "$indexOfCP": ranged(2, 4, indexOfCP),
		"$trim": trimming(true, true), "$ltrim": trimming(true, false), "$rtrim": trimming(false, true),
		"$replaceOne": replacing(1), "$replaceAll": replacing(-1),
		"$regexMatch": searching(no, regexMatch), "$regexFind": searching(bsonx.Null, regexFind),
		"$regexFindAll": searching(bsonx.Array(), regexFindAll),

		// Arrays.
		"$size": fixed(1, size), "$in": fixed(2, in), "$indexOfArray": ranged(2, 4, indexOfArray),
		"$arrayElemAt": fixed(2, arrayElemAt), "$first": fixed(1, elementAt(0)), "$last": fixed(1, elementAt(-1)),
		"$slice": ranged(2, 3, slice), "$concatArrays": chain(associative, concatArrays),
		"$reverseArray": fixed(1, nullable(reverseArray)), "$range": ranged(2, 3, numberRange),
		"$map": parseMap, "$filter": parseFilter, "$reduce": parseReduce, "$zip": parseZip, "$sortArray": parseSortArray,

		// Reductions of an array, or of several arguments.
		"$sum": reduction(commutative), "$min": reduction(commutative), "$max": reduction(commutative),
		"$avg": reduction(opaque), "$stdDevPop": reduction(opaque), "$stdDevSamp": reduction(opaque), "$mergeObjects": reduction(opaque),
		"$firstN": parseSeveral, "$lastN": parseSeveral, "$minN": parseSeveral, "$maxN": parseSeveral,
		"$median": parsePercentile, "$percentile": parsePercentile,

		// Sets.
		"$setUnion": chain(commutative, setUnion), "$setIntersection": chain(commutative, setIntersection),
		"$setDifference": fixed(2, nullable(setDifference)), "$setEquals": parseSetEquals, "$setIsSubset": parseSetIsSubset,
		"$allElementsTrue": fixed(1, quantifier(false, 17040)), "$anyElementTrue": fixed(1, quantifier(true, 17041)),

		// Objects.
		"$getField": parseGetField, "$setField": parseSetField, "$unsetField": parseSetField,
		"$objectToArray": fixed(1, nullable(objectToArray)), "$arrayToObject": fixed(1, nullable(arrayToObject)),

		// Dates and timestamps.
		"$year": datePart('Y'), "$month": datePart('m'), "$dayOfMonth": datePart('d'),
		"$hour": datePart('H'), "$minute": datePart('M'), "$second": datePart('S'), "$millisecond": datePart('L'),
		"$dayOfYear": datePart('j'), "$dayOfWeek": datePart('w'), "$week": datePart('U'),
		"$isoWeekYear": datePart('G'), "$isoWeek": datePart('V'), "$isoDayOfWeek": datePart('u'),
		"$dateToParts": parseDateToParts, "$dateFromParts": parseDateFromParts,
		"$dateToString": parseDateToString, "$dateFromString": parseDateFromString,
		"$dateAdd": dateShift(1), "$dateSubtract": dateShift(-1), "$dateDiff": parseDateDiff, "$dateTrunc": parseDateTrunc,
		"$tsSecond": fixed(1, timestampPart(32, 5687301)), "$tsIncrement": fixed(1, timestampPart(0, 5687302)),

		// Types.
		"$type": fixed(1, typeOf), "$isNumber": fixed(1, isNumber), "$isArray": fixed(1, isArray),
		"$binarySize": fixed(1, nullable(binarySize)), "$bsonSize": fixed(1, nullable(bsonSize)),
		"$convert": parseConvert,
		"$toBool":  conversion(target{kind: bsonx.TypeBool}), "$toInt": conversion(target{kind: bsonx.TypeInt32}),
		"$toLong": conversion(target{kind: bsonx.TypeInt64}), "$toDouble": conversion(target{kind: bsonx.TypeDouble}),
		"$toDecimal": conversion(target{kind: bsonx.TypeDecimal}), "$toDate": conversion(target{kind: bsonx.TypeDate}),
		"$toObjectId": conversion(target{kind: bsonx.TypeObjectID}),
		"$toString":   conversion(target{kind: bsonx.TypeString, format: "auto"}),
		"$toUUID":     conversion(target{kind: bsonx.TypeBinary, subtype: bsonx.Int32(uuidSubtype), format: "uuid"}),

		"$function": unsupported, "$toHashedIndexKey": unsupported,
	}
}
