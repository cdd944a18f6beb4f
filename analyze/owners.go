package analyze

import "github.com/mongosleuth/mongosleuth/history"

func newParty() *party { return new(party) }

// clientOf counts a connection that is older than the input by itself, since whose it is may come to light later.
func (t *activityTally) clientOf(conn *history.Conn) *party {
	if conn.Nameless() && (t.older.Len() < history.MaxClients || t.older.Peek(conn) != nil) {
		return t.older.Ensure(conn, newParty)
	}
	return t.clients.Ensure(conn.Client(), newParty)
}

func (t *activityTally) countTogether(conn *history.Conn, change int64) {
	p := t.addresses.Ensure(conn.Client().Address(), newParty)
	p.open += change
	p.PeakConnections = max(p.PeakConnections, p.open)
}

// byOwner adds each older connection to the client that it is so far taken to belong to.
// The peak of such a sum is exact where the client is alone at its address, and otherwise an upper bound.
func (t *activityTally) byOwner() map[*history.Client]Activity {
	sums := map[*history.Client]Activity{}
	for client, p := range t.clients.All() {
		sums[client] = p.Activity
	}
	for conn, p := range t.older.All() {
		sum := sums[conn.Owner()]
		peak := sum.PeakConnections + p.PeakConnections
		if all := t.addresses.Peek(conn.Client().Address()); all != nil {
			peak = min(peak, all.PeakConnections)
		}
		sum.add(p.Activity)
		sum.PeakConnections = peak
		sums[conn.Owner()] = sum
	}
	return sums
}
