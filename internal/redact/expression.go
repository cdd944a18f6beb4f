package redact

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// operators are those of expressions, accumulators and windows.
var operators = object()

var systemVariables = setOf(`CLUSTER_TIME CURRENT DESCEND KEEP NOW PRUNE REMOVE ROOT SEARCH_META USER_ROLES this value`)

func init() {
	expression.rule = (*walk).expression
	operators.with(expression, `$abs $acos $acosh $add $addToSet $allElementsTrue $and $anyElementTrue $arrayElemAt $arrayToObject
		$asin $asinh $atan $atan2 $atanh $avg $binarySize $bitAnd $bitNot $bitOr $bitXor $bsonSize $ceil $cmp $concat $concatArrays
		$cos $cosh $count $covariancePop $covarianceSamp $degreesToRadians $denseRank $divide $documentNumber $eq $exp $first $floor
		$gt $gte $ifNull $in $indexOfArray $indexOfBytes $indexOfCP $isArray $isNumber $last $linearFill $ln $locf $log $log10 $lt $lte
		$max $mergeObjects $min $mod $multiply $ne $not $objectToArray $or $pow $push $radiansToDegrees $rand $range $rank
		$reverseArray $round $setDifference $setEquals $setIntersection $setIsSubset $setUnion $sin $sinh $size $slice $split $sqrt
		$stdDevPop $stdDevSamp $strLenBytes $strLenCP $strcasecmp $substr $substrBytes $substrCP $subtract $tan $tanh $toBool $toDate
		$toDecimal $toDouble $toHashedIndexKey $toInt $toLong $toLower $toObjectId $toString $toUUID $toUpper $trunc $tsIncrement
		$tsSecond $type`).
		with(stored, `$literal $const`).with(metadata, `$meta`).with(leaf((*walk).summand), `$sum`)

	unit := oneOf(`year quarter month week day hour minute second millisecond`)
	arguments := object().with(expression, `N accumulate accumulateArgs alpha amount args binSize body by chars cond date dateString
		day default defaults else endDate field finalize find format hour if in init initArgs initialValue input inputs iso8601
		isoDayOfWeek isoWeek isoWeekYear lang limit merge method millisecond minute month n onError onNull options output p regex
		replacement second startDate startOfWeek then timezone useLongestLength value year`).
		with(object().with(expression, `case then`), `branches`).with(fieldPath, `as`).with(variables, `vars`).
		with(leaf((*walk).order), `sortBy`).with(unit, `unit`).with(bsonType, `to`)
	operators.with(leaf(func(w *walk, v bsonx.Value) bsonx.Value {
		if v.Type == bsonx.TypeDocument && operatorOf(v) == "" {
			return w.apply(arguments, v)
		}
		return w.expression(v)
	}), `$accumulator $bottom $bottomN $cond $convert $dateAdd $dateDiff $dateFromParts $dateFromString $dateSubtract $dateToParts
		$dateToString $dateTrunc $dayOfMonth $dayOfWeek $dayOfYear $derivative $expMovingAvg $filter $firstN $function $getField $hour
		$integral $isoDayOfWeek $isoWeek $isoWeekYear $lastN $let $ltrim $map $maxN $median $millisecond $minN $minute $month
		$percentile $reduce $regexFind $regexFindAll $regexMatch $replaceAll $replaceOne $rtrim $second $setField $shift $sortArray
		$switch $top $topN $trim $unsetField $week $year $zip`)
	// This one stands beside the operator of a window function.
	operators.with(object().with(countOr(`unbounded current`), `documents`).with(oneOf(`unbounded current`), `range`).with(unit, `unit`), `window`)
}

// variables gives names to expressions, as do the stages that add fields.
var variables = pathsAt(expression)

func (w *walk) expression(v bsonx.Value) bsonx.Value {
	switch {
	case v.Type == bsonx.TypeArray:
		return elements(v, w.expression)
	case operatorOf(v) != "", v.Type == bsonx.TypeDocument && isWindowed(v.Data):
		return w.apply(operators, v)
	case v.Type == bsonx.TypeDocument:
		return w.apply(variables, v)
	case strings.HasPrefix(bsonx.Text(v), "$"):
		return bsonx.String(w.reference(bsonx.Text(v)))
	}
	return w.scalar(v)
}

// isWindowed reports whether a document is a window function that names its window first.
func isWindowed(doc bsonx.Doc) bool {
	first, _ := bsonx.First(doc)
	return first == "window" && operatorOf(bsonx.Document(bsonx.Without(doc, first))) != ""
}

// reference redacts "$path" or "$$variable.path".
func (w *walk) reference(text string) string {
	path, isVariable := strings.CutPrefix(text, "$$")
	if !isVariable {
		path, _ = w.rootedPath(text[1:])
		return "$" + path
	}
	variable, path, dotted := strings.Cut(path, ".")
	if !systemVariables[variable] {
		variable = w.fieldName(variable)
	}
	if dotted {
		variable += "." + w.path(path)
	}
	return "$$" + variable
}

// summand keeps the 1 by which a group counts.
func (w *walk) summand(v bsonx.Value) bsonx.Value {
	if n, whole := bsonx.ExactInt(v); whole && n == 1 {
		return v
	}
	return w.expression(v)
}
