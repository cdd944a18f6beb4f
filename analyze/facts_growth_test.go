package analyze_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/growthtest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

// saga is a script that is analyzed while it is written.
type saga struct {
	*wiretest.Script
	flood *flood
}

// each counts up to n, and hands the events on as it goes.
func (s saga) each(n int) func(func(int) bool) {
	return func(yield func(int) bool) {
		for i := 0; i < n && yield(i); i++ {
			s.flood.history.Feed(s.Take())
		}
	}
}

// clients connects from n hosts.
func (s saga) clients(n int) (conns []*wiretest.Conn) {
	for i := range s.each(n) {
		conns = append(conns, s.Connect(wiretest.Client{Address: hostAddress(i).String(), Application: "shop"}))
	}
	return conns
}

func hostAddress(host int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, 1 + byte(host>>16), byte(host >> 8), byte(host)})
}

// fires times a script, its writing included, and requires that it brings a finding of a rule.
func fires(b *testing.B, rule string, full int, play func(saga, int)) {
	growthtest.Run(b, full, func(b *testing.B, size int) {
		for b.Loop() {
			s := saga{wiretest.New(b), newFlood(b)}
			play(s, size)
			s.flood.history.Feed(s.Finish())
			if ruletest.FindingsOf(s.flood.report(), rule) == nil {
				b.Fatalf("no finding of %s", rule)
			}
		}
	})
}

const (
	increment = `"update": "orders", "updates": [{"q": {"_id": %d}, "u": {"$inc": {"n": 1}}}]`
	modified  = `{"n": 1, "nModified": 1}`
	// starting takes the number of a session and that of its transaction.
	starting = `"lsid": {"id": {"$binary": {"base64": "%021dA==", "subType": "04"}}}, "txnNumber": %d, "autocommit": false, "startTransaction": true`
)

// staleReads reads each write back from a secondary that has none of them.
func staleReads(documents int) func(saga, int) {
	return func(s saga, n int) {
		set := ruletest.NewSet(s.Script)
		primary, secondary := set.Join("shop", 1), set.Join("shop", 2)
		for i := range s.each(n) {
			set.Write(primary, 1, fmt.Sprintf(`{`+increment+`}`, i%documents), `"n": 1, "nModified": 1`)
			secondary.Send(`{"find": "orders", "filter": {"_id": %d}}`, i%documents).
				Reply(`{"cursor": {"id": 0, "firstBatch": []}, "operationTime": {"$timestamp": {"t": 1, "i": 1}}}`)
		}
	}
}

func BenchmarkGrowthStaleDocument(b *testing.B) { fires(b, "stale-read", 100_000, staleReads(1)) }
func BenchmarkGrowthStaleDocuments(b *testing.B) {
	fires(b, "stale-read", 100_000, staleReads(100_000))
}

// resentWrites has all clients give up on a write at once, and send it again.
func resentWrites(documents int) func(saga, int) {
	return func(s saga, n int) {
		first := s.clients(n)
		for i := range s.each(n) {
			first[i].Send(`{`+increment+`}`, i%documents)
		}
		s.Wait(time.Second)
		for i := range s.each(n) {
			first[i].HalfClose(wire.Client)
			s.Connect(wiretest.Client{Address: hostAddress(i).String(), Application: "shop"}).Send(`{`+increment+`}`, i%documents).Reply(modified)
			first[i].Reply(modified).Close(wire.Client)
		}
	}
}

func BenchmarkGrowthResentDocument(b *testing.B) {
	fires(b, "write-applied-twice", 20_000, resentWrites(1))
}
func BenchmarkGrowthResentDocuments(b *testing.B) {
	fires(b, "write-applied-twice", 20_000, resentWrites(20_000))
}

// The input goes on after the failover, with a second for every ten writes.
func BenchmarkGrowthRolledBackWrites(b *testing.B) {
	fires(b, "write-rolled-back", 200_000, func(s saga, n int) {
		set := ruletest.NewSet(s.Script)
		c := set.Join("shop", 1)
		for i := range s.each(n) {
			set.Write(c, 1, fmt.Sprintf(`{"insert": "orders", "documents": [{"_id": %d}], "writeConcern": {"w": 1}}`, i), `"n": 1`)
		}
		set.Depose()
		set.Poll(time.Second, 1, 2, 3)
		set.Elect()
		c = set.Join("shop", 2)
		for i := range s.each(n / 10) {
			s.Wait(time.Second)
			c.Send(`{"find": "orders", "filter": {"_id": %d}}`, i).Batch(0, "")
		}
	})
}

// Each primary takes a write that no other member gets.
func BenchmarkGrowthElections(b *testing.B) {
	fires(b, "no-primary", 2_000, func(s saga, n int) {
		set := ruletest.NewSet(s.Script)
		conns := []*wiretest.Conn{1: set.Join("shop", 1), 2: set.Join("shop", 2)}
		for i := range s.each(n) {
			primary, next := 1+i%2, 2-i%2
			set.Write(conns[primary], primary, fmt.Sprintf(`{"insert": "orders", "documents": [{"_id": %d}], "writeConcern": {"w": 1}}`, i), `"n": 1`)
			set.Depose()
			set.Poll(5*time.Second, 1, 2, 3)
			m := &set.Members[next]
			m.Term, m.Writable, m.Leader, m.Version = i+2, true, next, m.Version+3
			set.Show(next)
		}
	})
}

// Each change comes with a slow write and an error, which the rules try to explain by the changes.
func BenchmarkGrowthChanges(b *testing.B) {
	fires(b, "destructive-write", 50_000, func(s saga, n int) {
		c := s.Connect(ruletest.App)
		for i := range s.each(n) {
			c.Send(`{"drop": "c%d"}`, i).Reply(`{"nIndexesWas": 1}`)
			c.Send(`{"fsync": 1, "lock": true, "$db": "admin"}`).Reply(`{}`)
			c.Send(`{`+increment+`}`, i)
			s.Wait(time.Duration(i%10/9) * 2 * time.Second)
			c.Fail(50, "time limit")
		}
	})
}

// heldDocuments has transactions hold a document each, and writes wait for them.
func heldDocuments(s saga, transactions, waiters int) {
	holders, conns := s.clients(transactions), s.clients(waiters)
	for i := range s.each(transactions) {
		holders[i].Send(`{`+increment+`, `+starting+`}`, i, i, 1).Reply(modified)
	}
	for i := range s.each(waiters) {
		conns[i].Send(`{`+increment+`}`, i%transactions)
	}
	for range s.each(10) {
		s.Wait(time.Second)
		holders[0].Send(`{"ping": 1}`).Reply(`{}`)
	}
	for i := range s.each(waiters) {
		conns[i].Fail(50, "time limit")
	}
}

func BenchmarkGrowthOpenTransactions(b *testing.B) {
	fires(b, "blocking-transaction", 10_000, func(s saga, n int) { heldDocuments(s, n, n) })
}

func BenchmarkGrowthWaiters(b *testing.B) {
	fires(b, "blocking-transaction", 20_000, func(s saga, n int) { heldDocuments(s, 1, n) })
}

// Prompt writes to other documents pass by one idle transaction for every fifty of them.
func BenchmarkGrowthWritesPastTransactions(b *testing.B) {
	fires(b, "blocking-transaction", 100_000, func(s saga, n int) {
		heldDocuments(s, n/50, 1)
		c := s.Connect(ruletest.App)
		for i := range s.each(n) {
			c.Send(`{`+increment+`}`, n+i).Reply(modified)
		}
	})
}

// One slow batch of a thousand writes for every ten documents that a transaction holds, of which only the last write wants one.
func BenchmarkGrowthBatchesPastTransaction(b *testing.B) {
	batch := func(first, n int) string {
		deletes := make([]string, n)
		for i := range deletes {
			deletes[i] = fmt.Sprintf(`{"q": {"_id": %d}, "limit": 1}`, first+i)
		}
		return `"delete": "orders", "deletes": [` + strings.Join(deletes, ",") + `]`
	}
	fires(b, "blocking-transaction", 2_000, func(s saga, n int) {
		s.Connect(ruletest.App).Send(`{%s, `+starting+`}`, batch(0, n), 0, 1).Reply(`{"n": %d}`, n)
		c, wanted := s.Connect(ruletest.App), batch(-999, 1000)
		for range s.each(n / 10) {
			c.Send(`{%s}`, wanted)
			s.Wait(time.Second)
			c.Fail(50, "time limit")
		}
	})
}

// conflicts has a session for every fifty attempts, all of which fail.
func conflicts(documents int) func(saga, int) {
	return func(s saga, n int) {
		conns := s.clients(n / 50)
		for i := range s.each(n) {
			conns[i%len(conns)].Send(`{`+increment+`, `+starting+`}`, i/3%documents, i%len(conns), i+1).Fail(112, "WriteConflict")
		}
	}
}

func BenchmarkGrowthConflictedDocument(b *testing.B) {
	fires(b, "write-conflict", 100_000, conflicts(1))
}
func BenchmarkGrowthConflictedDocuments(b *testing.B) {
	fires(b, "write-conflict", 100_000, conflicts(100_000))
}

// troubled gives each of n exchanges a trouble, on a connection for every so many of them.
func troubled(trouble wire.Trouble, perConn int) func(saga, int) {
	return func(s saga, n int) {
		conns := s.clients(max(1, n/perConn))
		for i := range s.each(n) {
			c := conns[i/10%len(conns)].Send(`{"count": "orders"}`)
			c.Trouble(trouble, 600*time.Millisecond).Reply(`{"n": 1}`)
		}
	}
}

var (
	retransmission = wire.Trouble{Kind: wire.Retransmitted, Side: wire.Server, Count: 2, Size: 100}
	zeroWindow     = wire.Trouble{Kind: wire.ZeroWindow, Side: wire.Client}
)

func BenchmarkGrowthLossyPath(b *testing.B) {
	fires(b, "network-loss", 200_000, troubled(retransmission, 200_000))
}
func BenchmarkGrowthLossyPaths(b *testing.B) {
	fires(b, "network-loss", 200_000, troubled(retransmission, 10))
}
func BenchmarkGrowthSlowReader(b *testing.B) {
	fires(b, "slow-reader", 200_000, troubled(zeroWindow, 200_000))
}
func BenchmarkGrowthSlowReaders(b *testing.B) {
	fires(b, "slow-reader", 200_000, troubled(zeroWindow, 10))
}

func BenchmarkGrowthRefusedAttempts(b *testing.B) {
	fires(b, "connect-failure", 200_000, func(s saga, n int) {
		for i := range s.each(n) {
			s.Emit(wire.Event{Kind: wire.Troubled, Trouble: &wire.Trouble{
				Kind: wire.Refused, Began: wire.Position{Time: s.Now()},
				Client: netip.AddrPortFrom(hostAddress(i/50), uint16(i)), Server: wire.ParseAddress(wiretest.DefaultServer),
			}})
			s.Wait(100 * time.Millisecond)
		}
	})
}
