package send

import (
	"crypto/rand"
	"crypto/subtle"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// maxSessions is how many sessions MongoDB keeps by default. Any older ones have expired.
const maxSessions = 1_000_000

type uuid [16]byte

// sharedSession stands for the session of the requests that were recorded without one. Ending it closes their cursors too.
var sharedSession = uuid{6: 0x40, 8: 0x80}

// sessions gives the recorded sessions fresh ids, and remembers those in use. It is safe for concurrent use.
type sessions struct {
	salt uuid
	mu   sync.Mutex
	// lsids holds the target's lsid for each recorded id.
	lsids *bounded.Table[uuid, bsonx.Value]
}

func newSessions() *sessions {
	s := &sessions{lsids: bounded.New[uuid, bsonx.Value](maxSessions)}
	rand.Read(s.salt[:])
	// The version and variant bits of a UUID stay as they are.
	s.salt[6] &= 0x0f
	s.salt[8] &= 0x3f
	return s
}

// replace returns the target's lsid for a recorded one. A malformed lsid stays, for the target to refuse.
func (s *sessions) replace(recorded bsonx.Value) bsonx.Value {
	if _, id, _ := bsonx.Get(bsonx.Nested(recorded), "id").BinaryOK(); len(id) >= len(uuid{}) {
		return s.lsid(uuid(id))
	}
	return recorded
}

func (s *sessions) lsid(recorded uuid) bsonx.Value {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lsids.Ensure(recorded, func() bsonx.Value {
		var id uuid
		subtle.XORBytes(id[:], recorded[:], s.salt[:])
		return bsonx.Object("id", bsonx.Binary(bson.TypeBinaryUUID, id[:]))
	})
}

func (s *sessions) all() (lsids []bsonx.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, lsid := range s.lsids.All() {
		lsids = append(lsids, lsid)
	}
	return lsids
}
