package connectfailure

import (
	"cmp"
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

func note(e history.Event) rule.Note {
	t := e.Trouble
	text := fmt.Sprintf("the connection from %s ", e.Conn.Wire().Client)
	switch t.Kind {
	case wire.Refused:
		text += "is refused"
	case wire.Unanswered:
		text += "has no answer after " + words.Duration(t.Lasted)
	case wire.TLSFailed:
		text += "fails in the TLS handshake"
	case wire.OverLimit:
		text += "is over the server's limit"
	default:
		text += "is closed by the server after " + words.Duration(t.Lasted)
	}
	return rule.Note{Text: words.Join(": ", text, t.Reason)}
}

func (c *checker) Report(s *rule.Sheet) {
	for g := range c.groups.All {
		f := &g.Figures
		weight := max(f.severity, c.judge(f))
		// A server closes some connections as it stops and starts.
		down := f.server.failures[refused]
		incidental := f.settledCause() == closed && down != nil &&
			down.first.Time.Sub(f.first.Time) < recovered && f.until.Sub(down.until) < recovered
		if weight == silent || incidental || s.Settled && f.outages == 1 && c.pass.Since(f.first.Time) < brief {
			continue
		}
		where, who := c.clients(g)
		v := f.verdict(g, who)
		v.Severity = finding.Info
		if weight == warning {
			v.Severity = finding.Warning
		} else if f.covered() {
			v.Summary += " It was one server of several, and nothing shows that work stopped."
			v.Advice = "Nothing, if this was a planned restart. Otherwise read that server's log."
		}
		s.Add(where, &g.Tally, v)
	}
}

// clients puts those that failed in words, and in the finding's place if there is only one.
func (c *checker) clients(g *rule.Group[failures]) (rule.Where, string) {
	where := g.Where
	var names []string
	for _, who := range g.Figures.clients {
		named := rule.Where{Client: who.address, Application: who.application, Driver: who.driver}
		if who.driver == "" {
			named = c.transport.Named(named)
		}
		names = append(names, words.Client(who.address, named.Application))
		if len(g.Figures.clients) == 1 {
			where.Client, where.Application, where.Driver = named.Client, named.Application, named.Driver
		}
	}
	where.Detail = causeNames[g.Figures.settledCause()]
	if g.Figures.settledCause() != g.Figures.cause {
		where.Detail = causeNames[closed] + ", " + where.Detail
	}
	const few = 3
	if len(names) > few {
		return where, words.FirstFew(names, few) + words.When(len(names) == maxClients, " at least")
	}
	return where, words.Listed(names)
}

func (f *failures) verdict(g *rule.Group[failures], who string) rule.Verdict {
	conns := words.Counted(g.Count, "connection") + " from " + who
	what, why, advice, began := f.explain(g.Server, conns)
	v := rule.Verdict{
		Cause: causeNames[f.settledCause()], Advice: advice,
		Metrics: rule.Metrics{"seconds": g.Times.Span().Seconds(), "clients": float64(len(f.clients))},
		Story:   []rule.Moment{{At: f.first, Text: g.Server + " " + began}},
	}
	first, last := words.Clock(f.first.Time), words.Clock(f.outage.last)
	when := fmt.Sprintf("between %s and %s", first, last)
	if first == last {
		when = "at " + first
	}
	after := "No later connection is seen to work."
	if f.back.Conn != nil {
		after = fmt.Sprintf("New connections work from %s.", words.Clock(f.back.Time))
		v.Story = append(v.Story, rule.Moment{At: f.back, Text: "new connections to " + g.Server + " work"})
		if f.cause == refused && f.example.Reason == "" {
			v.Advice = "Read the server's log and its supervisor's for why it was down."
		}
	} else if f.cause != refused {
		after = fmt.Sprintf("No later connection from %s is seen to work.", words.Verb(int64(len(f.clients)), "that client", "those clients"))
	}
	v.Summary = words.Sentences(fmt.Sprintf("%s, %s%s.", what, when, words.When(f.outages > 1, ", in %d outages", f.outages)), why, after)
	return v
}

// explain returns what happened, why, what to do, and the story's clause for the server.
func (f *failures) explain(server, conns string) (what, why, advice, began string) {
	t := &f.example
	switch f.settledCause() {
	case refused:
		what, began = server+" refused "+conns, "begins to refuse connections"
		if t.Reason != "" {
			return what, fmt.Sprintf("The answer was %s, from a firewall or a router.", t.Reason),
				"Check the firewall rules and the routes to the server, and that its host is up.", began
		}
		return what, "Nothing listened on that port: the server was down, or the address is wrong.",
			"Start the server, or check its port and net.bindIp against the connection string.", began
	case timeout:
		what, began = server+" did not answer "+conns, "leaves new connections unanswered"
		if t.Side == wire.Client {
			return what, "They were accepted, but the clients gave up waiting for the first reply.",
				"Check whether the server hangs, or a proxy accepts connections that it cannot pass on.", began
		}
		return what, "The packets were dropped: by a firewall or the network, or because the host was down.",
			"Check that the host is up, and the firewall rules, security groups and routes between it and the clients.", began
	case tls:
		why, advice = f.explainTLS()
		return "TLS with " + server + " failed for " + conns, why, advice, "and a client first fail to agree on TLS"
	case limit:
		why = "It had reached its connection limit."
		if f.cause == closed {
			why = "It closed them at once while the open ones worked, as at its connection limit."
		}
		return server + " turned away " + conns, why,
			"Find the client that holds the most connections and lower its maxPoolSize, or raise net.maxIncomingConnections and the limit on open files.",
			"begins to turn new connections away"
	}
	mismatch := "requires TLS and the client does not use it"
	if t.TLS {
		mismatch = "does not take the TLS that the client uses"
	}
	return server + " closed " + conns + " before any reply", fmt.Sprintf("A server does that when it %s, or when it is at its connection limit.", mismatch),
		"Compare tls in the connection string with the server's net.tls.mode. The server's log gives the reason.", "begins to close new connections unanswered"
}

func (f *failures) explainTLS() (why, advice string) {
	const (
		trust = "Give the client the right CA (tlsCAFile), and check the expiry and the host names of the server's certificate."
		match = "Make the connection string's tls, tlsCAFile and tlsCertificateKeyFile fit the server's net.tls settings."
	)
	switch t := &f.example; {
	case f.cause == closed && t.TLS:
		return "The client uses TLS, and the server answers only those that do not.", "Take tls=true out of the connection string, or set up TLS on the server."
	case f.cause == closed:
		return "The client does not use TLS, and the server answers only those that do.", "Add tls=true to the connection string."
	case t.Side == wire.Client:
		return fmt.Sprintf("The client broke off once it had the server's certificate (%s), as when it does not trust that.", cmp.Or(t.Reason, "no alert")), trust
	case t.Reason == "":
		return "The server broke off the handshake, as when it lacks or does not trust a client's certificate.", match
	default:
		return fmt.Sprintf("The server broke off the handshake: %s.", t.Reason), match
	}
}
