package analyze

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// Answers sums up the target's replies to one shape in the first pass, for a comparison with another replay.
type Answers struct {
	Replies int64 `json:"replies"`
	// Open counts those that did not match the recording, and that an equal server need not repeat. Missing counts those among them that never came.
	Open    int64 `json:"open"`
	Missing int64 `json:"missing"`
	// Digest is a captured value because a reply with few possible values could be guessed from it.
	Digest captured.Value `json:"digest"`
}

// Hashes reads the digest. It reports false if that was redacted.
func (a *Answers) Hashes() (digest outcome.Digest, ok bool) {
	var text string
	if json.Unmarshal([]byte(a.Digest.String()), &text) != nil {
		return digest, false
	}
	hashes, parts := strings.Split(text, "-"), digest.Parts()
	if len(hashes) != len(parts) {
		return digest, false
	}
	for i, part := range parts {
		hash, err := strconv.ParseUint(hashes[i], 16, 64)
		if err != nil {
			return digest, false
		}
		*part = hash
	}
	return digest, true
}

// answerTally gathers [Answers].
type answerTally struct {
	Answers
	digest outcome.Digest
}

func (t *answerTally) count(o *outcome.Outcome) {
	t.Replies++
	if !o.Answer.Exact && o.Verdict != outcome.Matched {
		t.Open++
	}
	if o.Answer.Missing {
		t.Missing++
	}
}

func (t *answerTally) add(other *answerTally) {
	t.Replies, t.Open, t.Missing = t.Replies+other.Replies, t.Open+other.Open, t.Missing+other.Missing
	t.digest.Add(other.digest)
}

func (t *answerTally) describe() *Answers {
	if t.Replies == 0 {
		return nil
	}
	var hashes []string
	for _, part := range t.digest.Parts() {
		hashes = append(hashes, strconv.FormatUint(*part, 16))
	}
	answers := t.Answers
	answers.Digest = captured.Text(strings.Join(hashes, "-"))
	return &answers
}

// Lookups counts the replayed requests that look for stored documents, to read or to change them.
type Lookups struct {
	Found int64 `json:"found"`
	// Lost counts those that found none, although the recorded server did or its reply is unknown. Empty counts the others that found none.
	Lost  int64 `json:"lost"`
	Empty int64 `json:"empty"`
}

func (l *Lookups) count(o *outcome.Outcome) {
	command := o.Op.Command().Name
	found, looks := findsData(command, o.Reply)
	if !looks || o.Reply == nil || o.Op.Ending() == wire.NotAsked {
		return
	}
	if !found && o.Reference != nil {
		found, _ = findsData(command, o.Reference.Reply)
	}
	if found {
		l.Found++
		return
	}
	if expected, _ := findsData(command, o.Op.Answer()); expected || o.Op.Answer() == nil {
		l.Lost++
	} else {
		l.Empty++
	}
}

// findsData reports whether a reply shows a stored document, and whether its command looks for any.
func findsData(command string, reply bsonx.Doc) (found, looks bool) {
	switch command {
	case "find", "aggregate":
		batch := mongo.BatchOf(reply)
		// A change stream, or a cursor whose first batch was asked to be empty, has not looked yet.
		return !batch.Empty(), batch.Cursor == 0 || !batch.Empty()
	case "distinct":
		return bsonx.Filled(bsonx.Nested(bsonx.Get(reply, "values"))), true
	case "findAndModify":
		result := bsonx.Nested(bsonx.Get(reply, "lastErrorObject"))
		return bsonx.Truthy(bsonx.Get(result, "n")) && !bsonx.Has(result, "upserted"), true
	case "count", "update", "delete":
		n, _ := bsonx.Int(bsonx.Get(reply, "n"))
		return n > int64(bsonx.Len(bsonx.Nested(bsonx.Get(reply, "upserted")))), true
	}
	return false, false
}

// Add counts the lookups of another shard too.
func (l *Lookups) Add(other Lookups) {
	l.Found, l.Lost, l.Empty = l.Found+other.Found, l.Lost+other.Lost, l.Empty+other.Empty
}

// Starved returns an error if the target lacked the data that would have put its replies, of which there are so many, to the test.
// A queue that is mostly polled in vain is no such case, if it was in the recording too.
func (l *Lookups) Starved(replies int64) error {
	if l.Lost <= l.Found && (l.Found > 0 || 2*l.Empty <= replies) {
		return nil
	}
	return fmt.Errorf("%s of %s found no data: restore the data first, or give --dump",
		words.Whole(float64(l.Lost+l.Empty)), words.Counted(l.Found+l.Lost+l.Empty, "lookup"))
}

// Sent counts the requests that were not skipped.
func (v Verdicts) Sent() int64 {
	return v.Matched + v.Seeded + v.Differed + v.Unsupported + v.Unverifiable
}

// Conclusive returns an error if a replay without differences still proves too little to pass a gate.
func (r *Replay) Conclusive() error {
	judged := r.Matched + r.Differed
	switch {
	case r.Stopped() != nil:
		return r.Stopped()
	case judged == 0:
		return errors.New("nothing to judge: no replayed reply could be compared with " + r.counterpart())
	case judged < fewJudged && r.beforeDump() > r.Sent():
		return fmt.Errorf("no verdict: the dump ends so late that only %s could be judged: let the capture go on for longer after the dump", words.Counted(judged, "reply"))
	case 2*judged < r.Sent() && r.Seeded >= max(r.Unverifiable, r.Unsupported):
		return fmt.Errorf("no verdict: %s of %s could not be judged, most of them because they supplied the data: give --dump, or a longer capture",
			words.Whole(float64(r.Sent()-judged)), words.Counted(r.Sent(), "reply"))
	case 2*judged < r.Sent():
		reasons := r.UnverifiableReasons
		if r.Unsupported > r.Unverifiable {
			reasons = r.UnsupportedFeatures
		}
		return fmt.Errorf("no verdict: %s of %s could not be judged, most often because of: %s",
			words.Whole(float64(r.Sent()-judged)), words.Counted(r.Sent(), "reply"), reasons[0].Reason)
	}
	if err := r.Lookups.Starved(r.Sent()); err != nil {
		return fmt.Errorf("no verdict: %w", err)
	}
	return nil
}

// fewJudged is how many replies must follow a dump that holds most of its capture.
const fewJudged = 100

func (r *Replay) beforeDump() int64 {
	for _, skipped := range r.SkippedReasons {
		if skipped.Reason == outcome.BeforeDump.String() {
			return skipped.Count
		}
	}
	return 0
}

func (r *Replay) counterpart() string {
	if r.Run != nil && r.Run.Against != nil {
		return "the other server's"
	}
	return "a recorded one"
}
