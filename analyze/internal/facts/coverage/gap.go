package coverage

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

const (
	remedyCapture = "Record the traffic: mongosleuth capture -i any --port 27017 -w mongo.pcapng"
	// Where a recording and a log show one connection, the recording speaks for it.
	remedyLogAlone = "Analyze the log without the recording."
)

// Gap says what the input lacks for a rule that judges the given kind of input.
func (c *Coverage) Gap(in rule.Input) rule.Gap {
	n := c.counts
	var blind int64 // the recorded connections that are of no use to the rule
	if in.Closes && in.ConnectionsOnly {
		blind = n.Endless
	} else if in.Closes {
		blind = n.Recorded
	}
	usable := n.Readable - blind
	if in.ConnectionsOnly || in.Turns {
		usable += n.Encrypted
	}
	if in.ConnectionsOnly && !in.Closes {
		usable += n.Failed
	}
	logged := in.Logs && n.Logged > 0
	switch {
	case usable == 0 && !logged:
		return c.whyNothing()
	case in.Closes && usable == 0 && n.LoggedOpens == 0:
		return rule.Unchecked("The server log shows no connection being opened, as under --quiet.", c.remedyForLog())
	case in.Closes && logged && blind > 0:
		return rule.Partial(c.RecordingGap().Reason, remedyLogAlone)
	case c.untimed && untimedLacks(in) != "":
		gap := rule.Partial("A recording by MongoDB 8.3 or later does not show "+untimedLacks(in)+".", remedyCapture)
		if gap.Total = !c.timed && !logged && (!in.Turns || n.Encrypted == 0); logged {
			gap.Remedy = remedyLogAlone
		}
		return gap
	case in.ConnectionsOnly && n.OneWay == 0 && (usable > 0 || in.LogsShow == ""):
		return rule.Gap{}
	case n.OneWay > 0:
		return rule.Gap{
			Total:  !c.answered && !logged && !in.ConnectionsOnly,
			Reason: fmt.Sprintf("Only one direction of %s was captured.", words.Counted(n.OneWay, "connection")),
			Remedy: `Capture with the filter "port", not "src port" or "dst port", on an interface that carries both directions.`,
		}
	case n.Readable > 0 && c.lacksReplies(in) && (!in.Turns || n.Encrypted == 0) && (!logged || in.LogsShow != ""):
		return rule.Gap{
			Total:  !logged && !in.Closes,
			Reason: "No request of an application is seen with its reply.",
			Remedy: "Record for longer, on an interface that carries both directions.",
		}
	case n.Encrypted > 0 && !in.Turns && (!logged || in.LogsShow != ""):
		return rule.Partial(c.encrypted())
	case n.Damaged > 0:
		return rule.Partial(fmt.Sprintf("Messages of %s are missing or cut short.", words.Counted(n.Damaged, "connection")),
			"Capture whole packets with a larger buffer: tcpdump -s 0 -B 65536.")
	case usable == 0 && in.LogsShow != "":
		return rule.Partial(fmt.Sprintf("A server log shows only %s.", in.LogsShow), c.remedyForLog())
	}
	return rule.Gap{}
}

// untimedLacks names what a rule needs that a recording of untimed exchanges does not have, if anything.
func untimedLacks(in rule.Input) string {
	switch {
	case in.Timing:
		return "when requests were sent"
	case in.Logins:
		return "logins"
	case in.Closes && !in.ConnectionsOnly:
		return "requests that got no reply"
	}
	return ""
}

// lacksReplies reports whether a rule has had no reply to judge. One that looks for closes needs only proof that replies are captured.
func (c *Coverage) lacksReplies(in rule.Input) bool {
	return !in.ConnectionsOnly && (!c.answered || c.workAsked && !c.workAnswered && !in.Closes)
}

// RecordingGap is the gap of a rule that finds some cases by how connections end. It is zero unless a server's recording was read.
func (c *Coverage) RecordingGap() rule.Gap {
	switch {
	case c.counts.Endless > 0:
		return rule.Partial("A server's traffic recording does not show connections opening and closing.", remedyCapture)
	case c.counts.Recorded > 0 || c.untimed:
		return rule.Partial("A server's traffic recording does not show whether a reply reached its client.", remedyCapture)
	}
	return rule.Gap{}
}

func (c *Coverage) whyNothing() rule.Gap {
	switch n := c.counts; {
	case n.Encrypted > 0:
		return rule.Unchecked(c.encrypted())
	case n.Recorded > 0:
		return rule.Unchecked(c.RecordingGap().Reason, remedyCapture)
	case n.Logged > 0:
		return rule.Unchecked("A server log does not show requests and replies.", c.remedyForLog())
	case n.Failed > 0:
		return rule.Unchecked("No connection in the capture came to work.", "Record again once clients can connect.")
	}
	return rule.Unchecked("The input holds no MongoDB traffic.", remedyCapture)
}

func (c *Coverage) encrypted() (reason, remedy string) {
	return fmt.Sprintf("TLS hides the messages of %s.", words.Counted(c.counts.Encrypted, "connection")),
		"Give the client's key log with --keylog, or record through the proxy: mongosleuth capture --listen ADDR --upstream URI"
}

// remedyForLog is the command that would capture the traffic of the servers whose logs were read.
func (c *Coverage) remedyForLog() string {
	if c.loggedTLS {
		return "The server takes TLS, so record through the proxy: mongosleuth capture --listen ADDR --upstream URI -w mongo.pcapng"
	}
	ports := make([]string, len(c.loggedPorts))
	for i, port := range c.loggedPorts {
		ports[i] = strconv.Itoa(int(port))
	}
	return fmt.Sprintf("Record the traffic: mongosleuth capture -i any --port %s -w mongo.pcapng", cmp.Or(strings.Join(ports, ","), "27017"))
}
