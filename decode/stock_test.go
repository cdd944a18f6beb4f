package decode

import (
	"runtime"
	"testing"
	"weak"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

func TestARequestThatWaitsKeepsNoOtherMessageInMemory(t *testing.T) {
	s := newScene(serverAddr)
	s.c.Send(ask(1, "ping"))
	s.s.Send(answer(1))
	s.c.Send(ask(2, "hello", "maxAwaitTimeMS", 10_000))
	s.c.Send(ask(3, "find"))

	var requests []*wire.Request
	for _, e := range readPackets(t, s.Packets).events {
		if e.Kind == wire.Requested {
			requests = append(requests, &e.Exchange.Request)
		}
	}
	answered, waiting := weak.Make(&requests[0].Body[0]), [...]*wire.Request{requests[1], requests[2]}
	clear(requests)
	runtime.GC()
	if answered.Value() != nil {
		t.Error("the block of an answered request is still in use")
	}
	runtime.KeepAlive(waiting)
}

func TestAStreamThatWaitsKeepsNoOtherMessageInMemory(t *testing.T) {
	s := newScene(serverAddr)
	s.c.Send(ask(1, "ping"))
	s.s.Send(answer(1))
	s.c.Send(withFlags(ask(2, "hello", "maxAwaitTimeMS", 10_000), wire.ExhaustAllowed))
	s.s.Send(withFlags(answer(2), wire.MoreToCome))

	var ended []*wire.Exchange
	for _, e := range readPackets(t, s.Packets).events {
		if e.Kind == wire.Ended {
			ended = append(ended, e.Exchange)
		}
	}
	answered, streaming := weak.Make(&ended[0].Reply.Body[0]), ended[1]
	clear(ended)
	runtime.GC()
	if answered.Value() != nil {
		t.Error("the block of an answered request is still in use")
	}
	runtime.KeepAlive(streaming)
}
