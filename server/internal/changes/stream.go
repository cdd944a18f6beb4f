package changes

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// Images says which whole documents events carry.
type Images string

// The values of fullDocument and fullDocumentBeforeChange. The zero value asks for none.
const (
	UpdateLookup  Images = "updateLookup"
	WhenAvailable Images = "whenAvailable"
	Required      Images = "required"
)

// Member is the server on which a stream is open.
type Member interface {
	// Committed returns the latest time that both the member and a majority have, and the data of that time. That is nil if it is not known.
	Committed() (mongo.Stamp, *store.Catalog)
}

// Options say what a stream shows, and from when. At most one start is set.
type Options struct {
	// Watched has no Collection for a whole database, and no DB either for all of them.
	Watched       mongo.Namespace
	After, Before Images
	// Expanded adds the events of the catalogue, and more fields to the others.
	Expanded                bool
	ResumeAfter, StartAfter bsonx.Doc
	StartAt                 mongo.Stamp
	// Pipeline changes an event, or returns nil to drop it.
	Pipeline func(event bsonx.Doc) (bsonx.Doc, error)
}

const historyLost = "Resume of change stream was not possible, as the resume point may no longer be in the oplog."

var errHistoryLost = errs.New(mongo.ChangeStreamHistoryLost, historyLost)

// errLost is the error for a stream that needs changes which have been forgotten.
func (h *History) errLost() error {
	return &errs.Error{Code: mongo.ChangeStreamHistoryLost, Message: historyLost, OutOfMemory: h.cut}
}

// Stream reads the events of one change stream.
type Stream struct {
	Options
	history *History
	member  Member
	// position is the last that has been read.
	position Position
	// previous is where the stream was when Next was last called.
	previous token
	// ending is the change that invalidates the stream, once that has been read.
	ending *entry
	// invalidated is set while position stands for the invalidate event after a change.
	invalidated, ended bool
}

// Open starts a stream, by default after now.
func (h *History) Open(options Options, on Member, now mongo.Stamp) (*Stream, error) {
	s := &Stream{Options: options, history: h, member: on, position: After(now)}
	var err error
	switch {
	case options.ResumeAfter != nil:
		if err = s.resume(options.ResumeAfter); err == nil && s.invalidated {
			err = errs.New(mongo.InvalidResumeToken, "Attempting to resume a change stream using 'resumeAfter' is not allowed from an invalidate notification")
		}
	case options.StartAfter != nil:
		err = s.resume(options.StartAfter)
	case options.StartAt != 0:
		s.position = After(options.StartAt - 1)
	}
	if err == nil && s.position.compare(h.lost) < 0 {
		err = h.errLost()
	}
	s.ResumeAfter, s.StartAfter = nil, nil
	return s, err
}

func (s *Stream) resume(doc bsonx.Doc) error {
	t, err := parseToken(doc)
	if err != nil {
		return err
	}
	if t.run != s.history.run {
		return errHistoryLost
	}
	s.position, s.invalidated = t.Position, t.invalidate
	if e := s.history.at(t.Position); e != nil && !t.invalidate && s.endsWith(e) {
		s.ending = new(*e)
	}
	return nil
}

// Next returns the next event, and nil if there is none for now.
func (s *Stream) Next() (bsonx.Doc, error) {
	if s.ended {
		return nil, nil
	}
	s.previous = s.token()
	if s.position.compare(s.history.lost) < 0 {
		return nil, s.history.errLost()
	}
	committed, _ := s.member.Committed()
	for unread := s.history.after(s.position); s.ending == nil && len(unread) > 0 && unread[0].time <= committed; unread = unread[1:] {
		e := &unread[0]
		s.position, s.invalidated = e.Position, false
		if !s.shows(e) {
			continue
		}
		if s.endsWith(e) {
			s.ending = new(*e)
		}
		if event, err := s.deliver(s.event(e)); event != nil || err != nil {
			return event, err
		}
	}
	if s.ending != nil {
		s.invalidated, s.ended = true, true
		return s.deliver(s.invalidation(s.ending), nil)
	}
	// Nothing more has happened, so a resume may as well start from now.
	if committed > s.position.time {
		s.position, s.invalidated = After(committed), false
	}
	return nil, nil
}

// deliver passes an event through the pipeline. The lack of a required image
// is an error only for an event that the pipeline keeps.
func (s *Stream) deliver(event bsonx.Doc, incomplete error) (bsonx.Doc, error) {
	out, err := s.Pipeline(event)
	switch {
	case out == nil || err != nil:
		return nil, err
	case incomplete != nil:
		return nil, incomplete
	case !bsonx.Identical(bsonx.Get(out, "_id"), bsonx.Get(event, "_id")):
		return nil, errs.New(mongo.ChangeStreamFatalError, "Encountered an event whose _id field, which contains the resume token, "+
			"was modified by the pipeline. Only transformations that retain the unmodified _id field are allowed.")
	case len(out) > bsonx.MaxSize:
		return nil, errs.New(mongo.BSONObjectTooLarge, "BSONObj size: %d is invalid: a change event may not be larger than 16MB", len(out))
	}
	return out, nil
}

// Ended reports whether the stream has been invalidated.
func (s *Stream) Ended() bool { return s.ended }

// Token is where to resume after all that Next has returned or, if its last
// event is unsent, just before that.
func (s *Stream) Token(unsent bool) bsonx.Doc {
	if unsent {
		return s.previous.document().Data
	}
	return s.token().document().Data
}

func (s *Stream) token() token {
	return token{Position: s.position, invalidate: s.invalidated, run: s.history.run}
}

// shows reports whether a change is an event of this stream.
func (s *Stream) shows(e *entry) bool {
	switch e.kind {
	case store.Create, store.CreateIndex, store.DropIndex, store.Modify:
		if !s.Expanded {
			return false
		}
	case store.Rename:
		return s.watches(e.meta.NS) || s.watches(e.more.to)
	}
	if e.meta.IsView() {
		return s.Expanded && s.Watched.Collection == "" && s.watches(e.meta.NS)
	}
	return e.meta.TimeField == "" && s.watches(e.meta.NS)
}

func (s *Stream) watches(ns mongo.Namespace) bool {
	switch {
	case s.Watched.Collection != "":
		return ns == s.Watched
	case ns.System():
		return false
	case s.Watched.DB != "":
		return ns.DB == s.Watched.DB
	}
	return !mongo.ReservedDatabase(ns.DB)
}

// endsWith reports whether a change takes away what the stream watches.
func (s *Stream) endsWith(e *entry) bool {
	if s.Watched.Collection != "" {
		return (e.kind == store.Drop || e.kind == store.Rename) && s.shows(e)
	}
	return e.kind == store.DropDatabase && e.meta.NS.DB == s.Watched.DB
}
