package rules

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
)

// Gap is what a rule could not check. Its zero value means that it checked everything.
type Gap struct {
	// Total is set when it could check nothing.
	Total          bool
	Reason, Remedy string
}

// needs says which inputs a rule can judge. By default, that is readable messages in both directions.
type needs struct {
	// connectionsOnly is set when opens and closes are enough.
	connectionsOnly bool
	// closes is set when it must see connections end.
	closes bool
	// logs is set when a server log shows the fault. If it shows only some cases, logsShow says which.
	logs     bool
	logsShow string
}

const (
	remedyCapture = "Record the traffic: mongosleuth capture -i any --port 27017 -w mongo.pcapng"
	remedyIndexes = "Give --dump with a mongodump from before the capture, or run listIndexes while recording."
)

var (
	gapEmpty     = Gap{true, "The input holds no MongoDB traffic.", remedyCapture}
	gapRecording = Gap{true, "A server's traffic recording does not show connections opening and closing.", remedyCapture}
	gapOverflow  = Gap{false, "There was more to follow than its tables hold, so the oldest was forgotten.", "Analyze a shorter capture, or one of fewer clients."}
)

// remedyForLog is the command that would capture the traffic of the servers whose logs were read.
func remedyForLog(c *state.Coverage) string {
	if c.LoggedTLS {
		return "The server takes TLS, so record through the proxy: mongosleuth capture --listen ADDR --upstream URI -w mongo.pcapng"
	}
	ports := make([]string, len(c.LoggedPorts))
	for i, port := range c.LoggedPorts {
		ports[i] = strconv.Itoa(int(port))
	}
	return fmt.Sprintf("Record the traffic: mongosleuth capture -i any --port %s -w mongo.pcapng", cmp.Or(strings.Join(ports, ","), "27017"))
}

func gapEncrypted(c *state.Coverage) Gap {
	return Gap{false, fmt.Sprintf("TLS hides the messages of %s.", counted(c.Encrypted, "connection")),
		"Give the client's key log with --keylog, or record through the proxy: mongosleuth capture --listen ADDR --upstream URI"}
}

func gapOneWay(c *state.Coverage) Gap {
	return Gap{false, fmt.Sprintf("Only one direction of %s was captured.", counted(c.OneWay, "connection")),
		`Capture with the filter "port", not "src port" or "dst port", on an interface that carries both directions.`}
}

func gapDamaged(c *state.Coverage) Gap {
	return Gap{false, fmt.Sprintf("Messages of %s are missing or cut short.", counted(c.Damaged, "connection")),
		"Capture whole packets with a larger buffer: tcpdump -s 0 -B 65536."}
}

func total(g Gap) Gap {
	g.Total = true
	return g
}

// coverage gives the gravest reason why the rule's silence would not mean health.
func (c *check) coverage() Gap {
	input, own := c.rule.needs.unmet(&c.env.Coverage), c.gap()
	switch {
	case input.Total:
		return input
	case own.Total || input == Gap{} && own != Gap{}:
		return own
	case input != Gap{}:
		return input
	}
	for _, table := range c.env.tables {
		if table.Overflowed() {
			return gapOverflow
		}
	}
	return Gap{}
}

func (n needs) unmet(c *state.Coverage) Gap {
	usable := c.Readable
	if n.closes {
		usable -= c.Recorded
	}
	if n.connectionsOnly {
		usable += c.Encrypted
	}
	logged := n.logs && c.Logged > 0
	switch {
	case usable == 0 && !logged:
		return n.whyNothing(c)
	case n.closes && usable == 0 && c.LoggedOpens == 0:
		return Gap{true, "The server log shows no connection being opened, as under --quiet.", remedyForLog(c)}
	case n.closes && logged && c.Recorded > 0:
		return Gap{false, gapRecording.Reason, "Analyze the log without the recording."}
	case n.connectionsOnly && c.OneWay == 0:
		return Gap{}
	case c.OneWay > 0 && c.Answered == 0 && !logged && !n.connectionsOnly:
		return total(gapOneWay(c))
	case c.OneWay > 0:
		return gapOneWay(c)
	case c.Encrypted > 0 && (!logged || n.logsShow != ""):
		return gapEncrypted(c)
	case c.Damaged > 0:
		return gapDamaged(c)
	case usable == 0 && n.logsShow != "":
		return Gap{false, fmt.Sprintf("A server log shows only %s.", n.logsShow), remedyForLog(c)}
	}
	return Gap{}
}

func (n needs) whyNothing(c *state.Coverage) Gap {
	switch {
	case c.Encrypted > 0:
		return total(gapEncrypted(c))
	case c.Recorded > 0:
		return gapRecording
	case c.Logged > 0:
		return Gap{true, "A server log does not show requests and replies.", remedyForLog(c)}
	}
	return gapEmpty
}

// newTable returns a table whose overflow is reported as a gap of the rule.
func newTable[K comparable, V any](e *env, limit int) *bounded.Table[K, V] {
	table := bounded.New[K, V](limit)
	e.tables = append(e.tables, table)
	return table
}
