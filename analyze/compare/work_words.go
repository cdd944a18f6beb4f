package compare

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/compare/internal/work"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// longestShape is how much of a shape a sentence quotes.
const longestShape = 160

func quoted(shape string) string { return words.Cut(shape, longestShape) }

func sentenceOf(e *work.Excess) string {
	s, verb := e.Shape, "returns"
	if s.Writes() {
		verb = "writes"
	}
	var does, was string
	switch e.Kind {
	case analyze.MoreCalls:
		return callsSentence(e)
	case analyze.MoreDocuments:
		does, was = verb+" "+documents(e.After), amount(e.Before)
	case analyze.MoreBytes:
		does, was = verb+" "+humanize.Bytes(uint64(e.After)), humanize.Bytes(uint64(e.Before))
	case analyze.NewScan:
		does, was = words.When(e.Unindexed, "scans the collection and ")+"examines "+documents(e.After), amount(e.Before)
	default:
		does = fmt.Sprintf("takes %s of all database time, at %s", words.Percent(e.After), millis(s.After.Millis))
		if e.Replaced != nil && e.Replaced.Before.Millis > 0 {
			was = millis(e.Replaced.Before.Millis)
		}
	}
	switch {
	case e.Replaced != nil && was != "":
		return fmt.Sprintf("%s: %s %s a call, up from %s as %s.", s.Namespace, quoted(s.Text), does, was, quoted(e.Replaced.Text))
	case s.Before.Calls == 0:
		return fmt.Sprintf("%s: the new %s %s a call.", s.Namespace, quoted(s.Text), does)
	case e.Kind == analyze.NewScan && s.Before.Searches.Statements == 0:
		return fmt.Sprintf("%s: %s %s a call, which takes %s, up from %s.", s.Namespace, quoted(s.Text), does, millis(s.After.Millis), millis(s.Before.Millis))
	}
	return fmt.Sprintf("%s: %s %s a call, up from %s.", s.Namespace, quoted(s.Text), does, was)
}

func callsSentence(e *work.Excess) string {
	s := e.Shape
	text := fmt.Sprintf("%s: %s%s%s is called %s%s", s.Namespace, words.When(e.Loop, "N+1: "), words.When(e.Before == 0, "the new "), quoted(s.Text),
		words.Counted(s.After.Calls, "time"), words.When(e.Before > 0, ", up from %s", words.Whole(e.Before)))
	switch batch := e.Replaced; {
	case batch != nil:
		return fmt.Sprintf("%s, in place of %s of %s%s.", text, words.Counted(batch.Before.Calls-batch.After.Calls, "call"),
			quoted(batch.Text), words.When(batch.Namespace != s.Namespace, " on %s", batch.Namespace))
	case e.Loop:
		return fmt.Sprintf("%s, about %s in a row.", text, words.Whole(s.After.InARow()))
	case s.Before.Calls == 0:
		return text + ", which is more than all others together."
	}
	return fmt.Sprintf("%s, where the rest of the run explains %s.", text, words.Whole(e.Explained))
}

func documents(n float64) string { return words.Counted(int64(math.Round(n)), "document") }

// amount keeps a decimal of an average that would read as nothing.
func amount(n float64) string {
	if n > 0 && n < 1 {
		return fmt.Sprintf("%.1f", n)
	}
	return words.Whole(n)
}

func millis(ms float64) string { return words.Duration(words.Seconds(ms / 1000)) }
