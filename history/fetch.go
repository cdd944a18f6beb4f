package history

import (
	"unsafe"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/prefetch"
)

// An event is fetched from the core that decoded it in three steps, since each gives the addresses for the next.
const (
	eventAhead    = 12
	exchangeAhead = 6
	bodyAhead     = 3
)

// fetchAhead asks for the memory of the events that follow the first.
func fetchAhead(events []wire.Event) {
	if len(events) > eventAhead {
		prefetch.Value(&events[eventAhead])
	}
	if len(events) > exchangeAhead {
		fetchExchange(&events[exchangeAhead])
	}
	if len(events) > bodyAhead {
		fetchBody(&events[bodyAhead])
	}
}

func fetchExchange(event *wire.Event) {
	if event.Exchange != nil {
		prefetch.Value(event.Exchange)
	}
	switch prepared := event.Prepared.(type) {
	case *Call:
		prefetch.From(prepared, unsafe.Sizeof(preparedCall{}))
	case *Op:
		prefetch.Value(prepared)
	}
}

func fetchBody(event *wire.Event) {
	switch event.Kind {
	case wire.Requested:
		prefetch.Slice(event.Exchange.Request.Body)
		if call, ok := event.Prepared.(*Call); ok {
			prefetch.Slice(call.contents.statements)
			prefetch.Slice(call.contents.fingerprints)
		}
	case wire.Ended:
		prefetch.Slice(event.Exchange.Reply.Body)
	}
}
