package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
)

// spawn runs serve in a process of its own, which stop ends with a signal.
func spawn(t *testing.T, args ...string) (s served, stop func(os.Signal)) {
	t.Helper()
	process := exec.Command("mongosleuth", slices.Concat(serveArgs, args)...)
	process.Stderr = t.Output()
	stdout, err := process.StdoutPipe()
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	stop = func(ending os.Signal) { _, _ = process.Process.Signal(ending), process.Wait() }
	t.Cleanup(func() { stop(os.Kill) })
	return attach(t, stdout, options.Client()), stop
}

var concerns = []*writeconcern.WriteConcern{writeconcern.W1(), {W: "majority", Journal: new(true)}}

func TestServeKeepsAcknowledgedWrites(t *testing.T) {
	// Under nohup a child would inherit an ignored SIGHUP. It does not while this process listens for it.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	signals := []os.Signal{os.Kill, syscall.SIGHUP}
	if runtime.GOOS == "windows" {
		signals = signals[:1]
	}
	for _, ending := range signals {
		for _, concern := range concerns {
			dir := t.TempDir()
			s, stop := spawn(t, "--data", dir)
			for range 50 {
				_, err := s.client.Database("d").Collection("c", options.Collection().SetWriteConcern(concern)).InsertMany(t.Context(), slices.Repeat([]bson.M{{}}, 10))
				s.check(err)
			}
			stop(ending)
			s, _ = spawn(t, "--data", dir)
			if n, err := s.client.Database("d").Collection("c").CountDocuments(t.Context(), bson.M{}); n != 500 {
				t.Errorf("with w: %v, %d documents are left after %v: %v", concern.W, n, ending, err)
			}
		}
	}
}

// Each worker's transactions add an entry in one database and count it in another. The server
// is killed after a random number of them, while saves go on all the time or do not happen.
func TestServeKilledUnderConcurrentTransactions(t *testing.T) {
	const workers, rounds = 4, 12
	var (
		dir, random  = t.TempDir(), rand.New(rand.NewPCG(11, 2))
		acknowledged [workers]int32
	)
	for round := range rounds + 1 {
		s, stop := spawn(t, "--data", dir, "--save-every", []string{"1ms", "10ms", "1h"}[round%3])
		for worker, least := range acknowledged {
			counted, entries := s.progress(worker)
			if counted != entries || counted < least || counted > least+1 {
				t.Fatalf("round %d: worker %d has %d entries and a count of %d, after %d were acknowledged", round, worker, entries, counted, least)
			}
			acknowledged[worker] = counted
		}
		if round == rounds {
			return
		}
		var (
			running sync.WaitGroup
			left    atomic.Int32
			due     = make(chan struct{})
		)
		ctx, cancel := context.WithCancel(t.Context())
		left.Store(1 + random.Int32N(150))
		for worker := range workers {
			running.Go(func() {
				for s.step(ctx, worker, acknowledged[worker]+1) == nil {
					if acknowledged[worker]++; left.Add(-1) == 0 {
						close(due)
					}
				}
			})
		}
		select {
		case <-due:
		case <-time.After(time.Minute):
			t.Errorf("round %d: the transactions have stopped", round)
		}
		time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
		stop(os.Kill)
		cancel()
		running.Wait()
		s.disconnect()
	}
}

// progress returns a worker's count, and how many entries it has from 1 on without a gap.
func (s served) progress(worker int) (counted, entries int32) {
	s.t.Helper()
	var docs []struct {
		ID int32 `bson:"_id"`
		N  int32
	}
	read := func(db string) {
		cursor, err := s.client.Database(db).Collection(fmt.Sprint("w", worker)).Find(s.t.Context(), bson.M{})
		s.check(err)
		s.check(cursor.All(s.t.Context(), &docs))
	}
	if read("counts"); len(docs) > 0 {
		counted = docs[0].N
	}
	for read("entries"); int(entries) < len(docs) && docs[entries].ID == entries+1; {
		entries++
	}
	return counted, entries
}

// step commits a worker's nth transaction. Some take several writes to the journal.
func (s served) step(ctx context.Context, worker int, n int32) error {
	session, err := s.client.StartSession()
	if err != nil {
		return err
	}
	defer session.EndSession(ctx)
	if err := session.StartTransaction(options.Transaction().SetWriteConcern(concerns[worker%2])); err != nil {
		return err
	}
	ctx, name := mongo.NewSessionContext(ctx, session), fmt.Sprint("w", worker)
	if _, err := s.client.Database("entries").Collection(name).InsertOne(ctx, bson.M{"_id": n}); err != nil {
		return err
	}
	change := bson.M{"$inc": bson.M{"n": int32(1)}, "$set": bson.M{"pad": make([]byte, n%4*100<<10)}}
	if _, err := s.client.Database("counts").Collection(name).UpdateByID(ctx, 1, change, options.UpdateOne().SetUpsert(true)); err != nil {
		return err
	}
	return session.CommitTransaction(ctx)
}
