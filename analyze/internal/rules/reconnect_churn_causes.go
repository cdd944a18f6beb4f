package rules

import (
	"fmt"
	"math"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/plain"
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

func reasonFor(conn *state.Conn) closeReason {
	const brief, longLived = time.Second, 30 * time.Second
	end := conn.Close.At.Time
	lifetime, busy := end.Sub(conn.Start.Time), end.Sub(conn.LastWork) < brief
	switch {
	case conn.Close.By == wire.Server:
		return serverClose
	case conn.InFlight != nil && !state.KindOf(conn.InFlight.Request.Command).Housekeeping():
		return abandoned
	case lifetime < brief, conn.Monitor, busy && lifetime < longLived:
		return newClient
	case busy:
		return maxLifetime
	case conn.OnDemand:
		return idleTimeout
	default:
		return idleSweep
	}
}

func (ch *churn) mainReason() closeReason {
	main := closeReasons
	for reason, r := range ch.byReason {
		if r.proven && (main == closeReasons || r.count > ch.byReason[main].count) {
			main = closeReason(reason)
		}
	}
	return main
}

func (c *churnChecker) explain(p *pool) verdict {
	ch, reason := p.churn, p.churn.mainReason()
	r := ch.byReason[reason]
	if reason == idleTimeout {
		r.count, r.lifetimes = r.count+ch.byReason[idleSweep].count, r.lifetimes+ch.byReason[idleSweep].lifetimes
	}
	perSecond, lifetime := ch.perSecond(), r.lifetimes/float64(r.count)
	v := explainChurn(reason, &r, fromSeconds(lifetime), p.peakReplacing, perSecond)
	if p.member {
		v = explainMemberChurn(fromSeconds(lifetime))
	}
	v.summary = fmt.Sprintf("Opens %s connections a second (%s a day) but never holds more than %d. %s",
		rate(perSecond), whole(perSecond*86400), p.peak, v.summary)
	v.metrics = metrics{"per_second": perSecond, "peak_open": float64(p.peak), "lifetime_seconds": lifetime}
	if r.periodic() {
		v.metrics["period_seconds"] = r.meanPause().Seconds()
	}
	// A pool that follows its load, or retires old connections, does as it was told. That matters only when it is fast.
	const byDesignFactor = 20
	floor := c.number(churnWarning)
	if reason == idleTimeout || reason == maxLifetime {
		floor *= byDesignFactor
	}
	if v.severity = finding.Warning; perSecond < floor {
		v.severity = finding.Info
	}
	return v
}

const betweenMembers = "between members"

// amongMembers gives one key to all findings about members, and none about an application.
func amongMembers(w *finding.Where) string { return when(w.Detail != betweenMembers, "%s", w.Client) }

// explainMemberChurn stands in for explainChurn where the client is a server, whose pool is not for a program to mend.
func explainMemberChurn(lifetime time.Duration) verdict {
	return verdict{
		cause:   "member",
		summary: fmt.Sprintf("The client is a member of the deployment, and each connection lives for about %s.", plain.Duration(lifetime)),
		advice:  "Read that member's log for why it starts over: a failing initial sync, a changing sync source, or a network that drops connections.",
	}
}

// explainChurn words each cause of reconnect-churn, and its fix.
func explainChurn(reason closeReason, r *replacements, lifetime time.Duration, slots int64, perSecond float64) verdict {
	every := plain.Duration(r.meanPause())
	switch reason {
	case idleSweep:
		// The sum explains the rate only if all the slots took part all the time.
		steady := float64(slots) / max(1e-3, lifetime.Seconds())
		sum := when(math.Abs(steady-perSecond) < steady/5, ": %s ÷ %s is %s a second", counted(slots, "connection"), plain.Duration(lifetime), rate(steady))
		return verdict{
			cause:   "idle-sweep",
			summary: fmt.Sprintf("The client closes each after about %s and replaces it at once%s.", plain.Duration(lifetime), sum),
			advice: "The idle sweep is closing connections that the minimum pool size then reopens. Raise the idle time " +
				"(maxIdleTimeMS) well above the pauses in the load or turn it off, or lower the minimum pool size (minPoolSize).",
		}
	case newClient:
		return verdict{
			cause: "new-client",
			summary: sentences(fmt.Sprintf("Each lives for about %s: a new client is made for every request or probe.", plain.Duration(lifetime)),
				when(r.periodic(), "One starts every %s.", every)),
			advice: "Make one client when the process starts, and share it: it holds the pool. For a health check, " +
				"ping through the application's own client, or test only that the port is open.",
		}
	case idleTimeout:
		return verdict{
			cause:   "idle-timeout",
			summary: fmt.Sprintf("The pool closes them after about %s, and has to open others when the load returns.", plain.Duration(lifetime)),
			advice:  "The idle time (maxIdleTimeMS) is shorter than the pauses in the load. Raise it, so that requests do not wait for a handshake and a login.",
		}
	case maxLifetime:
		return verdict{
			cause:   "max-lifetime",
			summary: fmt.Sprintf("The client closes each after about %s while it is still in use, and replaces it at once.", plain.Duration(lifetime)),
			advice:  "Raise the pool's maximum connection lifetime (maxLifeTimeMS), or turn it off.",
		}
	case abandoned:
		return verdict{
			cause:   "abandoned-requests",
			summary: fmt.Sprintf("About every %s the client closes a connection in the middle of a request, and opens another.", every),
			advice: "A timeout or a watchdog in the client, or a proxy on its side, gives up on requests, which costs the connection. " +
				"Let the server end slow operations with a maxTimeMS below the socket timeout.",
		}
	default:
		return verdict{
			cause:   "server-closes",
			summary: fmt.Sprintf("About every %s the server's side closes connections, after %s on average, and the client reopens them.", every, plain.Duration(lifetime)),
			advice: "Look for an idle timeout in a load balancer, proxy or firewall, and for crashes or connection limits in the server's log. " +
				"Set maxIdleTimeMS below any such timeout.",
		}
	}
}
