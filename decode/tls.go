package decode

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/internal/tlsread"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

const maxKeyLogSize = 1 << 30

// foreignTLSPorts are those above 1023 on which other services are known to speak TLS.
var foreignTLSPorts = []uint16{
	2376, 2379, 2380, 3306, 4317, 5061, 5223, 5228, 5432, 5671, 5986, 6379, 6380, 6443, 6514,
	8200, 8443, 8883, 9092, 9093, 9094, 9142, 9200, 9300, 9443, 10250,
}

// loadKeyLog reads the key log, and arranges to read what is later added to it.
func (d *decoder) loadKeyLog() error {
	path := d.options.KeyLog
	if path == "" {
		return nil
	}
	text, err := readKeyLog(path, 0)
	if err != nil {
		return fmt.Errorf("key log: %w", err)
	}
	if valid, foreign := d.keys.Add(text); valid == 0 && foreign > 0 {
		return fmt.Errorf("%s is not a TLS key log: it has no line such as CLIENT_RANDOM or CLIENT_TRAFFIC_SECRET_0, "+
			"which a client writes when SSLKEYLOGFILE is set (a private key cannot open the traffic)", path)
	}
	size := int64(len(text))
	d.keys.Refresh = func() {
		const overlap = 256 // more than a line, in case the last was half written
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || info.Size() == size {
			return
		}
		from := max(0, size-overlap)
		if info.Size() < size {
			from = 0
		}
		if text, err := readKeyLog(path, from); err == nil {
			d.keys.Add(text)
			size = from + int64(len(text))
		}
	}
	return nil
}

func readKeyLog(path string, from int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size()-from > maxKeyLogSize {
		return nil, fmt.Errorf("%s is larger than %d bytes", path, maxKeyLogSize)
	}
	if from > 0 {
		return io.ReadAll(io.NewSectionReader(file, from, maxKeyLogSize))
	}
	return io.ReadAll(io.LimitReader(file, maxKeyLogSize))
}

// detectTLS looks at the start of a packet on a connection that is not yet recognised.
func (s *tcpStream) detectTLS(dir capture.Direction, data []byte) {
	from, isHello, ok := tlsread.Starts(data)
	if l := &s.lanes[dir]; !ok || l.framer.synced || len(l.framer.buf) >= wire.HeaderSize ||
		len(data) >= wire.HeaderSize && plausible(data) {
		return
	}
	switch {
	case isHello:
		s.client = dir ^ capture.Direction(from)
		s.tls = tlsread.NewSession(s.d.keys, s)
		s.followTurns(true)
		s.early = slices.DeleteFunc(s.early, func(e earlyIncident) bool { return e.kind == malformed })
		for dir := range s.lanes {
			l := &s.lanes[dir]
			s.d.buffered -= l.framer.reserved()
			*l = lane{stream: s, dir: l.dir, framer: framer{sink: l, stock: &s.d.stock, first: true}, skipping: malformed}
		}
	case !s.info.MidStream:
		s.followTurns(false)
		s.giveUpTLS(tlsread.ErrNoHandshake)
	default:
		// Nothing in the records says who the server is. Clients have the higher ports.
		first, second := s.info.Ends[0], s.info.Ends[1]
		if !s.d.isServer(second) && (s.d.isServer(first) || first.Port() < second.Port()) {
			s.client = 1
		}
		s.followTurns(false)
		s.giveUpTLS(tlsread.ErrNoHandshake)
	}
}

// glimpse tells of bytes that begin a TLS record. Every observer has the same, with or without keys.
func (s *tcpStream) glimpse(data []byte, at wire.Position) {
	const enough = 32
	if _, _, ok := tlsread.Starts(data); !ok || len(data) < enough || s.tls == nil && s.talk != nil && !s.opaque {
		return
	}
	if s.record = bytes.Clone(data[:enough]); s.talk != nil {
		s.talk.see(sighting{kind: sawRecord, raw: s.record, at: at})
	}
}

func (s *tcpStream) tlsSide(dir capture.Direction) tlsread.Side { return tlsread.Side(dir ^ s.client) }

func (s *tcpStream) tlsLane(side tlsread.Side) *lane {
	return &s.lanes[capture.Direction(side)^s.client]
}

func (s *tcpStream) writeTLS(dir capture.Direction, data []byte) {
	s.tls.Write(s.tlsSide(dir), data)
	if s.talk == nil && !s.opaque {
		s.giveUpTLS(s.tls.Err())
	}
}

// Plain implements [tlsread.Sink].
func (s *tcpStream) Plain(side tlsread.Side, data []byte) {
	if !s.opaque {
		s.tlsLane(side).write(data)
	}
}

// Lost implements [tlsread.Sink].
func (s *tcpStream) Lost(side tlsread.Side) {
	if !s.gapped && len(s.early) == 0 {
		s.tlsLane(side).note(malformed, 0, "a TLS record does not decrypt")
	}
	s.tlsLane(side).gap(unknownSize)
}

// giveUpTLS stops reading a connection that cannot be opened, if err says so.
// Its opening and closing are still reported if it may be MongoDB's.
func (s *tcpStream) giveUpTLS(err error) {
	if err == nil {
		return
	}
	server, web := s.info.Ends[s.client.Reverse()], s.tls != nil && s.tls.Web()
	s.opaque, s.tls = true, nil
	if errors.Is(err, tlsread.ErrNoHandshake) && s.d.keys.Empty() && !s.info.MidStream {
		err = tlsread.ErrNoKey
	}
	if !s.d.isServer(server) {
		// With nothing better to go on, TLS on an unassigned port is taken for what the user came for.
		_, supposed := s.d.servers[server]
		if web || !supposed && (s.d.sawMongoDB || len(s.d.options.Ports) > 0) ||
			server.Port() < 1024 || slices.Contains(foreignTLSPorts, server.Port()) {
			s.early, s.turns, s.d.tally.foreignTLSPort = nil, nil, server.Port()
			return
		}
		s.d.noteServer(server, false)
		s.d.tally.supposedPort = server.Port()
	} else {
		s.d.sawMongoDB = true
	}
	for _, e := range s.early {
		if e.kind != malformed && e.kind != midStream && !s.d.keys.Empty() {
			s.count(e) // with keys at hand, the damage may be why
		}
	}
	s.early = nil
	s.start(true)
	if errors.Is(err, tlsread.ErrNoKey) && s.d.keys.Empty() && s.d.options.KeyLog == "" {
		err = errNoKeyLog
	}
	s.count(earlyIncident{kind: encrypted, incident: incident{at: s.info.Start, detail: err.Error()}})
}

var errNoKeyLog = errors.New("no key log was given")
