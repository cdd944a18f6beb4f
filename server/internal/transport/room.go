package transport

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// maxReply is about the size of the largest reply.
const maxReply = bsonx.MaxSize + 1<<20

// room is memory for large messages in transit, which connections take turns at.
type room struct {
	size    int64
	free    *semaphore.Weighted
	waiting atomic.Int64
}

// newRoom returns a room for a server with that memory limit, or nil for one without.
func newRoom(maxMemory int64) *room {
	if maxMemory == 0 {
		return nil
	}
	size := max(maxMemory/4, 2*maxReply)
	return &room{size: size, free: semaphore.NewWeighted(size)}
}

// share is what one connection holds of a room.
type share struct {
	room *room
	held int64
}

// take waits until the share holds so many bytes, or all the room if that is less.
func (s *share) take(ctx context.Context, bytes int64) error {
	if s.tryTake(bytes) {
		return nil
	}
	s.room.waiting.Add(1)
	defer s.room.waiting.Add(-1)
	bytes = min(bytes, s.room.size)
	if err := s.room.free.Acquire(ctx, bytes); err != nil {
		return err
	}
	s.held = bytes
	return nil
}

func (s *share) tryTake(bytes int64) bool {
	if bytes = min(bytes, s.room.size); s.held == 0 && s.room.free.TryAcquire(bytes) {
		s.held = bytes
	}
	return s.held > 0
}

// trim gives back all but so many bytes.
func (s *share) trim(bytes int64) {
	if s.held > bytes {
		s.room.free.Release(s.held - bytes)
		s.held = bytes
	}
}

// wanted reports whether others wait for what the share holds.
func (s *share) wanted() bool { return s.held > 0 && s.room.waiting.Load() > 0 }

// TryReserve and Reserve are how the engine asks for room, before it knows the size of a reply.
func (s *share) TryReserve() bool { return s.tryTake(maxReply) }

func (s *share) Reserve(ctx context.Context) error { return s.take(ctx, maxReply) }
