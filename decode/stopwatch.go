package decode

import (
	"cmp"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// reading is a connection's delays at one time.
type reading struct {
	// at counts from 1970.
	at     time.Duration
	delays capture.Delays
}

// stopwatch divides the time of a connection's latest request and reply among server, network and client.
type stopwatch struct {
	meter *capture.Meter
	// began is the first byte of what each direction is sending, while moving is set.
	began  [2]reading
	moving [2]bool
	// asked is the last byte of the latest request, and hasAsked is set once there was one.
	asked    reading
	hasAsked bool
}

func (w *stopwatch) read(at time.Time) reading {
	return reading{capture.ClockOf(at), *w.meter.Delays()}
}

// move notes that bytes pass in a direction.
func (w *stopwatch) move(dir capture.Direction, at time.Time) {
	if !w.moving[dir] {
		w.began[dir], w.moving[dir] = w.read(at), true
	}
}

// request ends a request, and returns the time that it took to send.
func (w *stopwatch) request(client capture.Direction, at time.Time) wire.Split {
	w.move(client, at)
	w.asked, w.hasAsked = w.read(at), true
	w.moving = [2]bool{}
	took := w.asked.at - w.began[client].at
	if took <= 0 || w.meter.Synthetic() {
		return wire.Split{}
	}
	from, to := &w.began[client].delays[client], &w.asked.delays[client]
	server := min(took, to.Blocked-from.Blocked)
	paused := min(took-server, to.Paused-from.Paused)
	return wire.Split{Server: server, Client: paused, Network: took - server - paused}
}

// reply ends a reply, and returns the time since the request.
func (w *stopwatch) reply(client capture.Direction, at time.Time) wire.Split {
	w.move(client.Reverse(), at)
	split := w.since(client, w.read(at))
	w.moving[client.Reverse()] = false
	return cmp.Or(split, w.meter.Noted())
}

// unanswered returns the time for which the latest request has waited so far.
func (w *stopwatch) unanswered(client capture.Direction, at time.Time) wire.Split {
	return w.since(client, reading{capture.ClockOf(at), w.meter.DelaysAt(at)})
}

// since divides the time from the request. A server writes its reply at once, so from
// the first byte on, all the time is the network's in which the client has room for more.
func (w *stopwatch) since(client capture.Direction, now reading) wire.Split {
	server, asked, first := client.Reverse(), &w.asked, &now
	if !w.hasAsked || w.meter.Synthetic() {
		return wire.Split{}
	}
	if w.moving[server] {
		first = &w.began[server]
	}
	wait, transfer := max(0, first.at-asked.at), max(0, now.at-first.at)
	network := min(wait, first.delays[client].Transit-asked.delays[client].Transit+first.delays[server].Holes-asked.delays[server].Holes)
	blocked := min(transfer, now.delays[server].Blocked-first.delays[server].Blocked)
	return wire.Split{Server: wait - network, Network: network + transfer - blocked, Client: blocked}
}

// extend adds to the time that a request took to send the time that followed, of which there was total.
func extend(sending, then wire.Split, total time.Duration) wire.Split {
	if then == (wire.Split{}) {
		return then
	}
	client := min(total, then.Client)
	network := min(total-client, then.Network)
	return sending.Plus(wire.Split{Server: total - client - network, Network: network, Client: client})
}
