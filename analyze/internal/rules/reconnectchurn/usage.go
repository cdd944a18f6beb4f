package reconnectchurn

import (
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// demandWindow is how soon after its handshake a connection must be put to
// work to count as opened for that work. It allows for a long round trip.
const demandWindow = 250 * time.Millisecond

// usage is what a connection's messages have shown of its use.
type usage struct {
	// lastWork is when the latest request that was no handshake, heartbeat or login was made or answered.
	lastWork, lastReply time.Time
	// loginSteps counts the requests of the first login, apart from the handshake.
	loginSteps int64
	// onDemand is set if the connection was opened for a waiting request, rather than to fill a pool.
	onDemand bool
	// refused is set if the server failed its handshake, heartbeat or login.
	refused, answered bool
	monitor           bool
}

// isWork leaves out the operations of logs, since the few slow ones do not show how a connection is used.
func isWork(call *history.Call) bool {
	return !call.Command().Has(mongo.Housekeeping) && !call.Conn().Logged()
}

func (c *checker) began(call *history.Call) {
	s, asked := c.slots.Of(call.Conn()), call.Request().At.Time
	if s.pool != nil && call.Conn().Monitor() && !s.monitor {
		s.monitor = true
		s.pool.monitors++
	}
	if s.pool != nil && call.Command().Name == "endSessions" && !call.Conn().Logged() {
		s.pool.clientEnded(asked)
	}
	if !isWork(call) {
		return
	}
	if s.lastWork.IsZero() {
		const helloAndThis = 2
		s.onDemand = asked.Sub(s.lastReply) < demandWindow && call.Conn().Requests() <= helloAndThis+s.loginSteps
	}
	s.lastWork = asked
}

func (c *checker) ended(op *history.Op) {
	s := c.slots.Of(op.Conn())
	if op.Ending() == wire.Answered {
		s.answered, s.lastReply = true, op.Reply().At.Time
		if isWork(op.Call) && !op.Unheard() {
			s.lastWork = s.lastReply
		}
	}
	login, greets := op.Login(), op.Command().Has(mongo.Greets)
	if login.First && !greets {
		s.loginSteps++
	}
	if login.Failed && s.pool != nil {
		s.pool.refused = c.Now()
	}
	s.refused = s.refused && !login.Done || login.Failed || greets && op.Outcome() == history.Failed
}
