package judge

import (
	"bytes"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// NewForPair returns a judge for the results of a [send.Pair], whose deployments
// call each database in renamed by its new name. It can serve several passes.
func NewForPair(matcher *match.Matcher, renamed map[string]string) *Judge {
	j := New(matcher, nil)
	j.peer, j.recordedNames = send.LivePeer, map[string]string{}
	for from, to := range renamed {
		j.recordedNames[to] = from
	}
	return j
}

func expectingReference(step *order.Step, result *send.Result) *order.Step {
	if result.Reference == nil {
		return step.Expecting(nil)
	}
	return step.Expecting(result.Reference.Reply)
}

// upserts returns the documents that two deployments made, if each statement made one on both and so changed no other.
func (p *played) upserts() *order.Footprint {
	first, second := p.UpsertedIDs(p.Recorded), p.UpsertedIDs(p.result.Reply)
	var ids []bsonx.Value
	for range p.Statements() {
		position := len(ids) / 2
		if first[position].Type == bsonx.TypeMissing || second[position].Type == bsonx.TypeMissing {
			return nil
		}
		ids = append(ids, first[position], second[position])
	}
	if ids == nil {
		return nil
	}
	footprint := order.FootprintOfIDs(ids)
	return &footprint
}

// Disorder says how the order of requests can vary from one replay to the next.
type Disorder struct {
	// Races is set if writes that overlapped other requests in the recording may do so on the target.
	Races bool
	// Unordered, if set, reports whether a collection, or a database's list of them, is written at moments that nothing fixes.
	Unordered func(mongo.Namespace) bool
}

// rerun tells which replies another replay of the capture is bound to get too.
type rerun struct {
	Disorder
	judge *Judge
}

// KeepAnswers gives each outcome an [outcome.Answer], from the results of a [send.Digester]. Call it before [Judge.Preload].
func (j *Judge) KeepAnswers(disorder Disorder) {
	j.rerun = &rerun{disorder, New(j.matcher, nil)}
	j.rerun.judge.peer = send.SavedPeer
}

func (r *rerun) answer(step *order.Step, result *send.Result, learned bool) *outcome.Answer {
	repeats := r.repeats(step, *result)
	switch {
	case result.Digested == nil:
		return &outcome.Answer{Missing: true}
	case !repeats || learned:
		return &outcome.Answer{Digest: outcome.Digest{All: result.Digested.Digest.All}}
	}
	return &result.Digested.Answer
}

// Another replay's reply could differ in any of these ways. nModified stands for a count, being the one that chance reaches most easily.
var (
	otherResult  = &match.Difference{Kind: match.Summary, Path: "nModified"}
	otherFailure = &match.Difference{Kind: match.Failure}
)

// repeats supposes that another replay got a different reply, and reports whether nothing would excuse that.
func (r *rerun) repeats(played *order.Step, result send.Result) bool {
	reply := result.Reply
	if reply == nil && result.Missing == outcome.None {
		reply = bsonx.Empty // The step needed no request.
	}
	step := played.Expecting(reply)
	if r.Races {
		step.Contended, step.OrderMatters = played.Contended, played.OrderMatters
	}
	if r.Races && played.Raced || r.unordered(step) {
		step.Doubt = outcome.First(step.Doubt, outcome.Race)
	}
	if result.Digested != nil {
		result.Doubt = outcome.First(result.Doubt, result.Digested.Doubt, r.openIn(step))
	}
	result.Difference = otherResult
	if step.Code != 0 {
		result.Difference = otherFailure
	}
	return r.judge.Settle(step, &result).Verdict == outcome.Differed && result.Missing == outcome.None
}

func (r *rerun) unordered(step *order.Step) bool {
	return r.Unordered != nil && (step.Database != "" && r.Unordered(mongo.Namespace{DB: step.Database}) ||
		slices.ContainsFunc(step.Touched, func(c *order.Collection) bool { return r.Unordered(c.Name) }))
}

// openIn returns a reason to doubt any field of the documents that a step reads. The judge's own reasons need a difference to show the field.
func (r *rerun) openIn(step *order.Step) outcome.Reason {
	for _, touched := range step.Touched {
		switch c := r.judge.collection(step.Deployment, touched.Name); {
		case step.Command == "insert" || step.Class == mongo.ClassDefine || step.Class == mongo.ClassDrop:
		case c.computed:
			return outcome.GeneratedID
		case c.choices != nil && c.choices.within(step.Footprint()) && returnsUnnamedFields(step):
			return outcome.OpenResult
		}
	}
	return outcome.None
}

// returnsUnnamedFields reports whether a step's reply can show a field that its request does not name.
func returnsUnnamedFields(step *order.Step) bool {
	switch step.Command {
	case "count", "distinct", "update", "delete":
		return false
	case "aggregate":
		return !mongo.HasStage(step.Body, "$group", "$count") || bytes.Contains(step.Body, []byte("$$"))
	}
	return true
}
