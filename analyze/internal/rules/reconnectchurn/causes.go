package reconnectchurn

import (
	"fmt"
	"math"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// closeReason is why a connection seems to have been closed.
type closeReason uint8

const (
	idleSweep closeReason = iota
	newClient
	idleTimeout
	maxLifetime
	abandoned
	serverClose
	closeReasons
)

// reasonFor judges by the connection's own life, and by whether its client has outlived it.
func (u *usage) reasonFor(conn *history.Conn, outlived bool) closeReason {
	// A pool checks a connection's age when a request hands it back.
	const handedBack, brief, longLived = 50 * time.Millisecond, time.Second, 30 * time.Second
	end := conn.Close().At.Time
	lifetime, busy := end.Sub(conn.Start().Time), end.Sub(u.lastWork) < brief
	switch {
	case conn.Close().By == wire.Server:
		return serverClose
	case conn.InFlight() != nil && !conn.InFlight().Command().Has(mongo.Housekeeping):
		return abandoned
	case conn.Monitor(), !outlived && (lifetime < brief || busy && lifetime < longLived):
		return newClient
	case busy && (lifetime >= longLived || lifetime >= brief && end.Sub(u.lastWork) < handedBack):
		return maxLifetime
	case u.onDemand:
		return idleTimeout
	default:
		return idleSweep
	}
}

func (ch *churn) proven() bool { return ch.mainReason() != closeReasons }

// mainReason is the commonest of the reasons that are proven to be churn, or closeReasons if none is.
func (ch *churn) mainReason() closeReason {
	main := closeReasons
	for reason := range closeReasons {
		if r := &ch.byReason[reason]; r.proven && (main == closeReasons || r.count > ch.byReason[main].count) {
			main = reason
		}
	}
	return main
}

func (c *checker) explain(p *pool) rule.Verdict {
	ch, reason := p.churn, p.churn.mainReason()
	r := ch.byReason[reason]
	if reason == idleTimeout {
		r.count, r.lifetimes = r.count+ch.byReason[idleSweep].count, r.lifetimes+ch.byReason[idleSweep].lifetimes
	}
	perSecond, lifetime := ch.perSecond(), r.lifetimes/float64(r.count)
	v := p.explainChurn(reason, &r, words.Seconds(lifetime))
	v.Summary = fmt.Sprintf("Opens %s connections a second (%s a day) but never holds more than %d. %s",
		words.Rate(perSecond), words.Whole(perSecond*86400), p.peak, v.Summary)
	client := ch.first.Conn.Owner()
	v.Story = []rule.Moment{{At: ch.first, Text: words.Client(client.Address(), client.Application()) + " begins to replace its connections"}}
	v.Metrics = rule.Metrics{"per_second": perSecond, "peak_open": float64(p.peak), "lifetime_seconds": lifetime}
	if r.periodic() {
		v.Metrics["period_seconds"] = r.meanPause().Seconds()
	}
	// A pool that follows its load, or retires old connections, works as configured, so its churn is a warning only at a higher rate.
	const byDesignFactor = 20
	floor := c.Number(churnWarning)
	if reason == idleTimeout || reason == maxLifetime {
		floor *= byDesignFactor
	}
	v.Severity = finding.Warning
	if perSecond < floor {
		v.Severity = finding.Info
	}
	return v
}

const betweenMembers = "between members"

// amongMembers gives one key to all findings about members, and none about an application.
func amongMembers(w *finding.Where) string {
	return words.When(w.Detail != betweenMembers, "%s", w.Client)
}

// explainChurn words each cause of reconnect-churn, and its fix.
func (p *pool) explainChurn(reason closeReason, r *replacements, lifetime time.Duration) rule.Verdict {
	if p.member { // The user cannot configure the pool of a server.
		return rule.Verdict{
			Cause:   "member",
			Summary: fmt.Sprintf("The client is a member of the deployment, and each connection lives for about %s.", words.Duration(lifetime)),
			Advice:  "Read that member's log for why it starts over: a failing initial sync, a changing sync source, or a network that drops connections.",
		}
	}
	every := words.Duration(r.meanPause())
	switch reason {
	case idleSweep:
		// The sum explains the rate only if all those connections were being replaced all the time.
		steady := float64(p.peakReplacing) / max(1e-3, lifetime.Seconds())
		sum := words.When(math.Abs(steady-p.churn.perSecond()) < steady/5, ": %s ÷ %s is %s a second",
			words.Counted(p.peakReplacing, "connection"), words.Duration(lifetime), words.Rate(steady))
		return rule.Verdict{
			Cause:   "idle-sweep",
			Summary: fmt.Sprintf("The client closes each after about %s and replaces it at once%s.", words.Duration(lifetime), sum),
			Advice: "The idle sweep is closing connections that the minimum pool size then reopens. Raise the idle time " +
				"(maxIdleTimeMS) well above the pauses in the load or turn it off, or lower the minimum pool size (minPoolSize).",
		}
	case newClient:
		if unread(p.churn.first.Conn) && r.outlasted*2 > r.count {
			return rule.Verdict{
				Cause: "new-client",
				Summary: fmt.Sprintf("Each lives for about %s while older ones stay open: a new client is made for every request, or a pool "+
					"has a very short idle time. Only the messages would tell which.", words.Duration(lifetime)),
				Advice: "Make one client when the process starts, and share it. If there is only one, raise its maxIdleTimeMS.",
			}
		}
		return rule.Verdict{
			Cause: "new-client",
			Summary: words.Sentences(fmt.Sprintf("Each lives for about %s: a new client is made for every request, job or probe.", words.Duration(lifetime)),
				words.When(r.periodic(), "One starts every %s.", every)),
			Advice: "Make one client when the process starts, and share it: it holds the pool. For a health check, " +
				"ping through the application's own client, or test only that the port is open.",
		}
	case idleTimeout:
		return rule.Verdict{
			Cause:   "idle-timeout",
			Summary: fmt.Sprintf("The pool closes them after about %s, and has to open others when the load returns.", words.Duration(lifetime)),
			Advice:  "The idle time (maxIdleTimeMS) is shorter than the pauses in the load. Raise it, so that requests do not wait for a handshake and a login.",
		}
	case maxLifetime:
		return rule.Verdict{
			Cause:   "max-lifetime",
			Summary: fmt.Sprintf("The client closes each after about %s while it is still in use, and replaces it at once.", words.Duration(lifetime)),
			Advice:  "Raise the pool's maximum connection lifetime (maxLifeTimeMS), or turn it off.",
		}
	case abandoned:
		return rule.Verdict{
			Cause:   "abandoned-requests",
			Summary: fmt.Sprintf("About every %s the client closes a connection in the middle of a request, and opens another.", every),
			Advice: "A timeout or a watchdog in the client, or a proxy on its side, gives up on requests, which costs the connection. " +
				"Let the server end slow operations with a maxTimeMS below the socket timeout.",
		}
	default:
		return rule.Verdict{
			Cause:   "server-closes",
			Summary: fmt.Sprintf("About every %s the server's side closes connections, after %s on average, and the client reopens them.", every, words.Duration(lifetime)),
			Advice: "Look for an idle timeout in a load balancer, proxy or firewall, and for crashes or connection limits in the server's log. " +
				"Set maxIdleTimeMS below any such timeout.",
		}
	}
}
