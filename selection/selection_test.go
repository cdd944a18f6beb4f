package selection

import (
	"net/netip"
	"testing"
	"time"
)

func TestMoments(t *testing.T) {
	start := time.Date(2026, 8, 14, 23, 50, 0, 0, time.UTC)
	for text, want := range map[string]time.Duration{
		"90s":                       90 * time.Second,
		"23:51:30":                  90 * time.Second,
		"23:49":                     -time.Minute,
		"00:10":                     20 * time.Minute,
		"2026-08-15":                10 * time.Minute,
		"2026-08-14 23:51:00 UTC":   time.Minute,
		"2026-08-15T01:51:00+02:00": time.Minute,
		"2026-08-14T23:50:00.25Z":   250 * time.Millisecond,
	} {
		var s Selection
		if err := s.Since.Set(text); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		s.Anchor(start)
		if at := start.Add(want); !s.Time(at) || s.Time(at.Add(-1)) {
			t.Errorf("--since %s does not begin %v after the start", text, want)
		}
	}
	for _, text := range []string{"yesterday", "-5m", "01/02/2026", ""} {
		if new(Moment).Set(text) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestClients(t *testing.T) {
	client, server := netip.MustParseAddrPort("10.1.2.3:4000"), netip.MustParseAddrPort("10.0.0.1:27017")
	for text, want := range map[string]bool{
		"10.1.2.3": true, "10.1.2.3:4000": true, "10.1.0.0/16": true, "billing": true,
		"10.1.2.30": false, "10.1.2.3:4001": false, "10.2.0.0/16": false, "bill": false,
	} {
		s := Selection{Clients: []Client{ParseClient(text)}}
		if got := s.Conn(client, server, "billing"); got != want {
			t.Errorf("--client %s: selected = %v", text, got)
		}
	}
	if s := (Selection{Ports: []uint16{27018}}); s.Conn(client, server, "") {
		t.Error("another port was selected")
	}
}

func TestNamespaces(t *testing.T) {
	for pattern, want := range map[string]bool{
		"shop": true, "shop.fs.files": true, "shop.fs.*": true, "shop.*": true,
		"sho": false, "shop.fs": false, "other.fs.files": false,
	} {
		s := Selection{Namespaces: []string{pattern}}
		if got := s.Namespace("shop", "fs.files"); got != want {
			t.Errorf("--ns %s: selected = %v", pattern, got)
		}
	}
}
