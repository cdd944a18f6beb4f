package command

import (
	"encoding/binary"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/search"
	"github.com/mongosleuth/mongosleuth/server/internal/update"
)

// maxPooledBody is the largest copy of a request whose memory is kept for the next call.
const maxPooledBody = 512

// workspace is the memory of a command's first query. It passes from one call to
// the next, unless a cursor or a pipeline's output may still refer to it.
type workspace struct {
	// body is the copy of a lasting command's request.
	body   []byte
	env    environment
	search search.Room
	// update is nil until a command writes.
	update *update.Update
	// These say which of them are in use.
	hasEnv, hasSearch, hasUpdate bool
	// kept is set if they must outlive the call.
	kept bool
}

// environment is an Env with the bytes of its cluster time.
type environment struct {
	expr.Env
	time [8]byte
}

// newEnv returns the engine's environment at this moment.
func (w *workspace) newEnv(e *Engine) *expr.Env {
	env := &w.env
	if w.hasEnv {
		env = new(environment)
	}
	w.hasEnv, env.Env = true, e.baseEnv
	binary.LittleEndian.PutUint64(env.time[:], uint64(e.store.Time()))
	env.Now, env.ClusterTime = e.now, bsonx.Value{Type: bsonx.TypeTimestamp, Data: env.time[:]}
	return &env.Env
}

// searchRoom returns nil once the room is in use.
func (w *workspace) searchRoom() *search.Room {
	if w.hasSearch {
		return nil
	}
	w.hasSearch = true
	return &w.search
}

// updateRoom is the same for each statement, since none outlasts the next.
func (w *workspace) updateRoom() *update.Update {
	if w.hasUpdate = true; w.update == nil {
		w.update = new(update.Update)
	}
	return w.update
}

// next returns the workspace for the call after this one.
func (w *workspace) next() *workspace {
	if w.kept {
		return new(workspace)
	}
	if w.hasEnv {
		w.env = environment{} // It would keep the engine alive.
	}
	if w.hasSearch {
		w.search.Clear()
	}
	if w.hasUpdate {
		*w.update = update.Update{}
	}
	if cap(w.body) > maxPooledBody {
		w.body = nil
	}
	w.hasEnv, w.hasSearch, w.hasUpdate = false, false, false
	return w
}
