package compare

import (
	"cmp"

	"github.com/mongosleuth/mongosleuth/analyze"
)

// Client is one application's rates in both runs, over all its addresses.
type Client struct {
	// Application is the driver's name for clients that give none of their own.
	Application string `json:"application"`
	// Before or After is nil where the application does not appear.
	Before *Rates `json:"before"`
	After  *Rates `json:"after"`
}

// Rates are per second.
type Rates struct {
	Operations  float64 `json:"operations_per_second"`
	Connections float64 `json:"connections_per_second"`
	Logins      float64 `json:"logins_per_second"`
}

func (d *digest) addClients(clients []analyze.Client) {
	for _, c := range clients {
		sum := entry(d.clients, subject{application: cmp.Or(c.Application, c.Driver, "(unnamed)")})
		sum.Operations += c.Operations
		sum.NewConnections += c.NewConnections
		sum.Logins += c.Logins
	}
}

func compareClients(before, after *digest) []Client {
	rows := []Client{}
	for _, key := range subjects(before.clients, after.clients) {
		rows = append(rows, Client{Application: key.application, Before: before.rates(key), After: after.rates(key)})
	}
	return rows
}

func (d *digest) rates(key subject) *Rates {
	sum := d.clients[key]
	if sum == nil || d.Start.IsZero() { // A baseline has no times.
		return nil
	}
	// Within one second there is no rate to speak of, only a count.
	seconds := max(d.Seconds, 1)
	return &Rates{float64(sum.Operations) / seconds, float64(sum.NewConnections) / seconds, float64(sum.Logins) / seconds}
}
