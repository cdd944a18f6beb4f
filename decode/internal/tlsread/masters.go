package tlsread

// Java names a TLS 1.2 master secret by its session's id. Where the server grants a ticket and no id, as
// mongod does, Java makes an id up, which no packet shows. Such a secret is found by trying.

const (
	// The tries of all sessions together are bounded, by so many to begin with and for each secret and each session.
	firstTries      = 1 << 16
	triesPerSecret  = 16
	triesPerSession = 128
)

// masters are the secrets that came with a session id, in the order of their handshakes.
type masters struct {
	list [][]byte
	// last is the one that was found last.
	last int
	// tries is how many are left, less firstTries.
	tries int
}

// add reports false if the oldest had to make room.
func (m *masters) add(master []byte) bool {
	m.list, m.tries = append(m.list, master), m.tries+triesPerSecret
	if len(m.list) > MaxSessions {
		m.list, m.last = m.list[1:], max(0, m.last-1)
		return false
	}
	return true
}

// search tries outwards from the last that was found, and returns nil if none fits.
func (m *masters) search(fits func(master []byte) bool) []byte {
	m.tries += triesPerSession
	for n := 0; n < len(m.list) && m.tries > -firstTries; n++ {
		at := m.last + (n+1)/2
		if n%2 == 0 {
			at = m.last - n/2 + len(m.list)
		}
		if m.tries--; fits(m.list[at%len(m.list)]) {
			m.last = at % len(m.list)
			return m.list[m.last]
		}
	}
	return nil
}
