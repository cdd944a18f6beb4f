package deployment

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

const (
	// sessionBatch is the most sessions that drivers name in one command.
	sessionBatch = 10_000
	// endingTime is how long a server gets for each step of ending sessions.
	endingTime = 5 * time.Second
)

// EndSessions stops the requests of some sessions, aborts their transactions,
// closes their cursors and lets them expire. Each lsid is a document. It goes
// to every server that was ever dialed, since a cursor lives on one mongos, and
// outlasts its member's time as the primary.
func (t *Topology) EndSessions(ctx context.Context, lsids []bsonx.Value) error {
	// Given no sessions, killSessions kills all of the user's.
	if len(lsids) == 0 || !t.Sessions {
		return nil
	}
	t.mu.Lock()
	addresses := slices.Clone(t.dialed)
	t.mu.Unlock()
	failures := make([]error, len(addresses))
	var servers sync.WaitGroup
	for i, address := range addresses {
		servers.Go(func() {
			if err := t.endSessionsOn(ctx, address, lsids); err != nil {
				failures[i] = fmt.Errorf("%s: %w", address, err)
			}
		})
	}
	servers.Wait()
	return errors.Join(failures...)
}

func (t *Topology) endSessionsOn(ctx context.Context, address string, lsids []bsonx.Value) error {
	if !t.answers(address) && errors.Is(t.from.Reach(ctx, address), syscall.ECONNREFUSED) {
		return nil // The process has ended, and its sessions' cursors and transactions with it.
	}
	conn, err := t.dial(ctx, atAddress(address), endingTime)
	if err != nil {
		return err
	}
	defer conn.Close()
	for batch := range slices.Chunk(lsids, sessionBatch) {
		// endSessions alone frees nothing until the server's next sweep, minutes later.
		for _, command := range []string{"killSessions", "endSessions"} {
			if _, err := conn.do("admin", new(bsonx.Builder).Add(command, bsonx.Array(batch...)), time.Now().Add(endingTime)); err != nil {
				return err
			}
		}
	}
	return nil
}
