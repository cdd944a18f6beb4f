package serverfailure_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func logs(notices ...wire.Notice) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		for _, n := range notices {
			n.Server = netip.MustParseAddrPort(wiretest.DefaultServer)
			s.Emit(wire.Event{Kind: wire.Noticed, Notice: &n})
			s.Wait(time.Second)
		}
	}
}

func TestServerFailure(t *testing.T) {
	up, noPort := wire.Notice{Kind: wire.Started}, wire.Notice{Kind: wire.Failed, Starting: true, Reason: wire.PortInUse}
	dies := func(reason string) wire.Notice {
		return wire.Notice{Kind: wire.Failed, Reason: reason, Error: "details"}
	}
	ruletest.Check(t, "server-failure", []ruletest.Scenario{
		{Name: "crash loop", Play: logs(up, noPort, noPort, noPort), Want: "warning 3 port-in-use", Says: "3 times in 2.0 s: its port is in use. The log does not show it coming up"},
		{Name: "a crash", Play: logs(up, dies(wire.DiskFull), up), Want: "warning 1 disk-full", Says: "died: its disk is full. It last came up at 12:00:02"},
		{Name: "killed", Play: logs(dies(wire.Killed), up), Want: "warning 1 killed", Says: "out-of-memory killer"},
		{Name: "damaged files", Play: logs(dies(wire.DamagedData)), Want: "error 1 damaged-data"},
		{Name: "an unknown reason", Play: logs(dies("Cannot go on")), Want: "warning 1 other", Says: "died: Cannot go on."},

		{Name: "a clean restart", Play: logs(up, wire.Notice{Kind: wire.Stopped}, up), Status: analyze.Checked},
		{Name: "no log", Play: func(s *wiretest.Script) { ruletest.Work(s.Connect(ruletest.App)) }, Status: analyze.Unchecked},
	})
}
