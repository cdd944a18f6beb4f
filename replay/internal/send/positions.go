package send

import (
	"bytes"
	"slices"
	"sync"

	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// maxPositions is how many of the latest resume tokens and cluster times are kept at least.
const maxPositions = 1 << 15

// positions maps points in the recorded deployment's history, which are resume
// tokens and cluster times, to the target's. It is safe for concurrent use.
type positions struct {
	mu     sync.Mutex
	tokens *bounded.Table[uint64, bsonx.Value]
	times  []timePair
}

// timePair is one moment on both clocks.
type timePair struct{ recorded, replayed mongo.Stamp }

func tokenKey(deployment int, recorded bsonx.Doc) uint64 {
	return bsonx.Mix(uint64(deployment), bsonx.Hash(bsonx.Document(recorded)))
}

func (p *positions) addToken(deployment int, recorded, replayed bsonx.Doc) {
	if recorded == nil || replayed == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tokens.Put(tokenKey(deployment, recorded), bsonx.Document(bytes.Clone(replayed)))
}

// token returns the target's token. It is the zero Value if there is none.
func (p *positions) token(deployment int, recorded bsonx.Doc) (replayed bsonx.Value, known bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	replayed = p.tokens.Get(tokenKey(deployment, recorded))
	return replayed, replayed.Type != bsonx.TypeMissing
}

func (p *positions) addTime(recorded, replayed bsonx.Value) {
	if recorded.Type != bsonx.TypeTimestamp || replayed.Type != bsonx.TypeTimestamp {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.times) == 2*maxPositions {
		p.times = slices.Delete(p.times, 0, maxPositions)
	}
	p.times = append(p.times, timePair{mongo.StampOf(recorded), mongo.StampOf(replayed)})
}

// edge picks among the target's times for one recorded moment. There can be
// several: MongoDB 8.0 gives one time to a batch of inserts, and earlier releases one to each.
type edge uint8

const (
	// earliest is for a change stream, which must show all that happened at that moment.
	earliest edge = iota
	// latest is for a snapshot, which must hold it all.
	latest
)

// time returns the target's time for the first known moment that is not before
// a recorded one, and whether it is that very moment. It is the zero Value if there is none.
func (p *positions) time(recorded bsonx.Value, edge edge) (replayed bsonx.Value, exact bool) {
	wanted := mongo.StampOf(recorded)
	p.mu.Lock()
	defer p.mu.Unlock()
	var best timePair
	for _, pair := range slices.Backward(p.times) {
		sooner := best.recorded == 0 || pair.recorded < best.recorded ||
			edge == earliest && pair.recorded == best.recorded && pair.replayed < best.replayed
		if pair.recorded >= wanted && sooner {
			best = pair
			if edge == latest && pair.recorded == wanted {
				break
			}
		}
	}
	if best.recorded == 0 {
		return bsonx.Value{}, false
	}
	return best.replayed.Value(), best.recorded == wanted
}
