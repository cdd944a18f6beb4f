package capture

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"time"

	"github.com/gopacket/gopacket/layers"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// Every packet of a redacted capture begins its options with an experimental one (RFC 6994). Unlike the
// file's comment, that outlasts the programs that cut, merge and convert captures. It holds markName and the
// level, and may go on with what the original packets showed: a kind of trouble, how long it lasted and
// how long ago it began, or the three parts of a [wire.Split]. Times are nanoseconds in 8 bytes.
// In any capture, a mark with one more byte says that the connection's requests are [wire.Exchange.Untimed].
const (
	markKind = 253
	markName = "RED"

	troubleSize = 1 + 2*8
	splitSize   = 3 * 8
	untimedSize = 1
)

// mark is that option.
type mark struct {
	level       wire.Redaction
	trouble     wire.TroubleKind
	lasted, ago time.Duration
	split       wire.Split
	untimed     bool
}

func (m *mark) option() layers.TCPOption {
	data := append([]byte(markName), byte(m.level))
	var times []time.Duration
	switch {
	case m.trouble != 0:
		data, times = append(data, byte(m.trouble)), []time.Duration{m.lasted, m.ago}
	case m.split != wire.Split{}:
		times = []time.Duration{m.split.Server, m.split.Network, m.split.Client}
	case m.untimed:
		data = append(data, 1)
	}
	for _, t := range times {
		data = binary.BigEndian.AppendUint64(data, uint64(t))
	}
	return layers.TCPOption{OptionType: markKind, OptionData: data}
}

// markIn returns nil unless a header's options begin with a mark.
func markIn(options []byte) *mark {
	if len(options) < 2 || options[0] != markKind || options[1] < 2 || int(options[1]) > len(options) {
		return nil
	}
	data, named := bytes.CutPrefix(options[2:options[1]], []byte(markName))
	if !named || len(data) == 0 {
		return nil
	}
	m, data := &mark{level: min(wire.Redaction(data[0]), wire.NamesRedacted)}, data[1:]
	timeAt := func(i int) time.Duration {
		const longest = 365 * 24 * time.Hour
		return time.Duration(min(binary.BigEndian.Uint64(data[i:]), uint64(longest)))
	}
	switch len(data) {
	case troubleSize:
		m.trouble, m.lasted, m.ago = wire.TroubleKind(data[0]), timeAt(1), timeAt(9)
	case splitSize:
		m.split = wire.Split{Server: timeAt(0), Network: timeAt(8), Client: timeAt(16)}
	case untimedSize:
		m.untimed = true
	}
	return m
}

// readMark takes the mark of a segment.
func (c *connection) readMark(dir Direction, s *segment) {
	m := s.mark
	c.meter.redaction, c.meter.noted = max(c.meter.redaction, m.level), m.split
	if c.meter.untimed = c.meter.untimed || m.untimed; m.trouble == 0 {
		return
	}
	t := wire.Trouble{Kind: m.trouble, Synthetic: true, Began: s.at, Lasted: m.lasted}
	if t.Kind > wire.ClosedEarly {
		t.Kind, t.Of, t.Began.Time = wire.LeftOut, m.trouble, s.at.Time.Add(-m.ago)
	}
	c.trouble(dir, t, s.at)
}

// NoteSplit has the next data of a redacted flow say where the time went in the exchange that it ends.
func (f *Flow) NoteSplit(split wire.Split) { f.mark.split = split }

// NoteUntimed has a flow say, from here on, that its requests do not have the times at which they were sent.
func (f *Flow) NoteUntimed() { f.mark.untimed = true }

// NoteTrouble has a redacted flow say that its original had a trouble.
func (f *Flow) NoteTrouble(at time.Time, t *wire.Trouble) {
	if f.mark.level == wire.NotRedacted {
		return
	}
	f.mark.trouble, f.mark.lasted, f.mark.ago = cmp.Or(t.Of, t.Kind), t.Lasted, max(0, at.Sub(t.Began.Time))
	f.emit(at, layers.TCP{ACK: true}, nil)
	f.mark.trouble = 0
}
