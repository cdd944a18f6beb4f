package judge

import (
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/words"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// sampling is how many times as long as the dump's offset a capture must be, for its writes to stand for those in between.
const sampling = 5

// near reports whether the writes between the dump and the capture can be taken to be of the kinds that the capture has.
func (s *start) near() bool {
	taken := s.Taken()
	return !taken.IsZero() && max(s.first.Sub(taken), taken.Sub(s.last)) <= s.last.Sub(s.first)/sampling
}

// startTime is how long the start of a capture lasts, for a dump that lacks an insert from then to be early.
const startTime = 2 * time.Second

// warnings says how far off the dump has proved to be.
func (s *start) warnings() []wire.Warning {
	if !s.off || s.Learned {
		return nil
	}
	taken, offset := s.Taken(), "is from another moment than the start of the capture"
	after := max(s.hasUntil.Sub(s.first), taken.Sub(s.first))
	lacksStart := !s.firstNew.IsZero() && s.firstNew.Sub(s.first) < startTime && after < startTime
	switch {
	case !s.hasUntil.IsZero() || !lacksStart && (s.late > s.early || after > startTime || s.early == 0 && after > time.Second):
		offset = "is late: it was taken after the capture began" + words.When(after > 0, ", by at least %s", words.Duration(after))
	case lacksStart || s.early > s.late:
		offset = "is early: it was taken before the capture began" + earliness(s.first, s.lacksSince, taken)
	}
	return []wire.Warning{{Code: outcome.DumpOffWarning, Message: "the dump " + offset + ". " + words.Counted(s.unlike, "document") +
		" in the replies showed it, so what depends on the writes in between is unverifiable. " +
		"For a dump that lines up, start the capture first, and run mongodump --oplog while it goes on"}}
}

// earliness words how long before the capture a dump was taken. It has what happened by taken, and lacks what did at lacks.
func earliness(began, lacks, taken time.Time) string {
	least, most := !lacks.IsZero() && lacks.After(taken), !taken.IsZero() && taken.Before(began)
	switch {
	case least && most:
		return ", by " + words.Duration(began.Sub(lacks)) + " to " + words.Duration(began.Sub(taken))
	case least:
		return ", by at least " + words.Duration(began.Sub(lacks))
	case most:
		return ", by at most " + words.Duration(began.Sub(taken))
	}
	return ""
}
