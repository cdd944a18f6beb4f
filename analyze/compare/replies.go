package compare

import (
	"cmp"
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Reply is the replayed replies of one shape in both runs. It is [Changed] if the two targets gave different answers, and
// neither's differ from the recording more often. A shape whose replies all matched the recording in both runs has no row.
type Reply struct {
	Verdict
	Namespace string `json:"namespace"`
	Shape     string `json:"shape"`
	// Before and After count the replies that differ from the recording.
	Before int64 `json:"before"`
	After  int64 `json:"after"`
	// Unjudged counts those that are not known to be the same in both runs, or to differ.
	Unjudged int64 `json:"unjudged,omitempty"`
	// First is a difference in the later run, and Earlier the one at the same place in the earlier run, if that has another value.
	First   *analyze.Difference `json:"first,omitempty"`
	Earlier *analyze.Difference `json:"earlier,omitempty"`
}

func (r Reply) String() string {
	if r.Change == Changed {
		return fmt.Sprintf("%s: %s gets different answers to the same requests.", r.Namespace, quoted(r.Shape))
	}
	return fmt.Sprintf("%s: %s has %s unlike the recording, up from %d.", r.Namespace, quoted(r.Shape), words.Counted(r.After, "reply"), r.Before)
}

func (r Reply) topic() topic {
	return topic{analyze.OtherReply, r.Namespace, r.Shape, quoted(r.Shape)}
}

// replies is what the replay command found in one run.
type replies struct {
	shapes  map[subject]*replyGroup
	lookups analyze.Lookups
	// sent and differed count the replies of all shapes.
	sent, differed int64
	// redacted is set if a report's digests were.
	redacted bool
}

func newReplies() replies { return replies{shapes: map[subject]*replyGroup{}} }

// addReplies takes only what the replay command found. In a report of analyze,
// a difference from the bundled server is information about that server.
func (d *digest) addReplies(r *analyze.Report) {
	replay, all := &r.Replay, &d.replies
	if replay.Run == nil {
		return
	}
	d.replayed = true
	all.lookups.Add(replay.Lookups)
	all.sent, all.differed = all.sent+replay.Sent(), all.differed+replay.Differed
	for i := range replay.Shapes {
		s := &replay.Shapes[i]
		readable := entry(all.shapes, d.shapeSubject(s.Namespace, s.Shape)).add(s)
		all.redacted = all.redacted || !readable
	}
}

func (r *Result) compareReplies(before, after *digest) {
	rows := []Reply{}
	var unjudged, total int64
	for _, key := range subjects(before.replies.shapes, after.replies.shapes) {
		was, is := entry(before.replies.shapes, key), entry(after.replies.shapes, key)
		if !before.replayed {
			// The earlier run is a recording, which matches itself.
			was = &replyGroup{sent: is.sent, matched: is.sent}
		}
		row := Reply{Namespace: key.namespace, Shape: key.name, Before: was.differed, After: is.differed}
		of := row.judge(was, is, before.replies.differed > 0)
		unjudged, total = unjudged+row.Unjudged, total+of
		if was.differed+is.differed > 0 || row.Regression || row.Unjudged > 0 && after.replayed {
			rows = append(rows, row)
		}
	}
	r.Replies = worstFirst(rows)
	if after.replayed {
		r.noteUnjudgedReplies(before, after, unjudged, total)
	}
}

func (r *Result) noteUnjudgedReplies(before, after *digest, unjudged, total int64) {
	share := fmt.Sprintf("%s of %s", words.Whole(float64(unjudged)), words.Counted(total, "reply"))
	var starved string
	for _, side := range []*digest{before, after} {
		switch {
		case !side.replayed:
		case side.revision == 0:
			side.tooOld = append(side.tooOld, "its target's answers beyond the differences that it lists", "whether that had any data")
		case side.replies.redacted && unjudged > 0:
			r.Unchecked = append(r.Unchecked, side.Name+" was saved redacted, so only its replies that matched the recording can be compared.")
		}
		if err := side.replies.lookups.Starved(side.replies.sent); err != nil {
			starved = fmt.Sprintf("in %s, %v", side.Name, err)
		}
	}
	switch {
	case 2*unjudged > total:
		r.Unjudged = cmp.Or(r.Unjudged, starved, share+" could not be compared between the two replays")
	case unjudged > 0:
		r.Unchecked = append(r.Unchecked, share+" could not be compared between the two replays.")
	}
	r.Unjudged = cmp.Or(r.Unjudged, starved)
}
