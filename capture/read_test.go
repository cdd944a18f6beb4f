package capture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket/layers"

	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

func words(order binary.AppendByteOrder, values ...uint32) []byte {
	var out []byte
	for _, v := range values {
		out = order.AppendUint32(out, v)
	}
	return out
}

func classicPcap(order binary.AppendByteOrder, magic uint32) []byte {
	version := order.AppendUint16(order.AppendUint16(nil, 2), 4)
	return slices.Concat(words(order, magic), version, words(order, 0, 0, 65535, 1), words(order, 100, 7, 4, 9), []byte("data"))
}

func block(order binary.AppendByteOrder, kind uint32, body ...[]byte) []byte {
	size := uint32(blockOverhead + len(slices.Concat(body...)))
	return slices.Concat(words(order, kind, size), slices.Concat(body...), words(order, size))
}

// mixedPcapng has two link types, secrets, a block that Wireshark numbers, and drop counts.
func mixedPcapng(order binary.AppendByteOrder) []byte {
	pair := func(a, b uint16) []byte { return order.AppendUint16(order.AppendUint16(nil, a), b) }
	drops := func(total uint64) []byte {
		return block(order, statisticsBlock, words(order, 0, 0, 0), pair(5, 8), order.AppendUint64(nil, total), pair(0, 0))
	}
	return slices.Concat(
		block(order, sectionBlock, words(order, 0x1a2b3c4d), pair(1, 0), words(order, 1<<32-1, 1<<32-1)),
		block(order, interfaceBlock, pair(1, 0), words(order, 0)),
		block(order, interfaceBlock, pair(276, 0), words(order, 0)),
		block(order, secretsBlock, words(order, keyLogSecrets, 3), []byte("key\x00")),
		block(order, enhancedPacketBlock, words(order, 0, 0, 5e6, 4, 4), []byte("aaaa")),
		block(order, customBlock, words(order, 0)),
		drops(2),
		block(order, enhancedPacketBlock, words(order, 1, 0, 6e6, 4, 4), []byte("bbbb")),
		drops(5),
	)
}

func readAll(r *Reader) (packets []Packet, err error) {
	for {
		p, err := r.Next()
		if err != nil {
			return packets, err
		}
		packets = append(packets, Packet{At: p.At, Link: p.Link, Data: bytes.Clone(p.Data), Length: p.Length})
	}
}

var byteOrders = []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian}

func TestReadPcap(t *testing.T) {
	for _, order := range byteOrders {
		for magic, nanos := range map[uint32]int64{0xa1b2c3d4: 7000, 0xa1b23c4d: 7} {
			file := classicPcap(order, magic)
			got, err := readAll(NewReader(bytes.NewReader(slices.Concat(file, file)), "f"))
			if !Recognize(file) || !errors.Is(err, io.EOF) || len(got) != 2 {
				t.Fatalf("%v, %x, two files joined: %d packets, %v", order, magic, len(got), err)
			}
			if p := got[1]; !p.At.Time.Equal(time.Unix(100, nanos)) || p.At.Frame != 2 || string(p.Data) != "data" || p.Length != 9 {
				t.Errorf("%v, %x: %+v", order, magic, p)
			}
		}
	}
}

func TestReadPcapPacketLargerThanTheBuffer(t *testing.T) {
	order, large := binary.LittleEndian, bytes.Repeat([]byte("0123456789"), 30_000)
	file := slices.Concat(classicPcap(order, 0xa1b2c3d4), words(order, 101, 0, 300_000, 300_000), large)
	got, err := readAll(NewReader(bytes.NewReader(file), "f"))
	if !errors.Is(err, io.EOF) || len(got) != 2 || !bytes.Equal(got[1].Data, large) {
		t.Errorf("%d packets, %v", len(got), err)
	}
	if got, err = readAll(NewReader(bytes.NewReader(file[:len(file)-1]), "f")); len(got) != 1 || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("cut off: %d packets, %v", len(got), err)
	}
}

func TestReadPcapng(t *testing.T) {
	for _, order := range byteOrders {
		r := NewReader(bytes.NewReader(mixedPcapng(order)), "f")
		var keys string
		var drops int64
		r.OnKeyLog, r.OnDrops = func(text []byte) { keys += string(text) }, func(n int64) { drops += n }
		got, err := readAll(r)
		if !errors.Is(err, io.EOF) || len(got) != 2 || keys != "key" || drops != 5 {
			t.Fatalf("%v: %d packets, keys %q, %d drops, %v", order, len(got), keys, drops, err)
		}
		if p := got[1]; got[0].Link != layers.LinkTypeEthernet || p.Link != layers.LinkTypeLinuxSLL2 || p.At.Frame != 3 || p.At.Time.Unix() != 6 {
			t.Errorf("%v: %+v", order, got)
		}
	}
}

// timedPcapng has one packet, on an interface with that resolution and offset.
func timedPcapng(order binary.AppendByteOrder, minor uint16, resolution byte, offset int64, ticks uint64) []byte {
	pair := func(a, b uint16) []byte { return order.AppendUint16(order.AppendUint16(nil, a), b) }
	return slices.Concat(
		block(order, sectionBlock, words(order, 0x1a2b3c4d), pair(1, minor), words(order, 1<<32-1, 1<<32-1)),
		block(order, interfaceBlock, pair(1, 0), words(order, 0), pair(2, 3), []byte("lo0\x00"),
			pair(9, 1), []byte{resolution, 0, 0, 0}, pair(14, 8), order.AppendUint64(nil, uint64(offset)), pair(0, 0)),
		block(order, enhancedPacketBlock, words(order, 0, uint32(ticks>>32), uint32(ticks), 4, 4), []byte("aaaa")),
	)
}

func TestReadEveryResolution(t *testing.T) {
	for resolution := range 256 {
		base, exponent := big.NewInt(10), big.NewInt(int64(resolution&0x7f))
		if resolution >= 0x80 {
			base = big.NewInt(2)
		}
		perSecond := new(big.Int).Exp(base, exponent, nil)
		ticks := uint64(1<<64 - 12345)
		if within := new(big.Int).Mul(perSecond, big.NewInt(1000)); within.IsUint64() {
			ticks %= within.Uint64()
		}
		nanos := new(big.Int).Mul(new(big.Int).SetUint64(ticks), big.NewInt(1e9))
		want := time.Unix(1_700_000_000, nanos.Div(nanos, perSecond).Int64())
		for _, order := range byteOrders {
			got, err := readAll(NewReader(bytes.NewReader(timedPcapng(order, 0, byte(resolution), 1_700_000_000, ticks)), "f"))
			if len(got) != 1 || !got[0].At.Time.Equal(want) {
				t.Errorf("%v, resolution %#x: %+v, %v, want %v", order, resolution, got, err, want)
			}
		}
	}
}

func TestReadSectionsOfOtherClocksAndVersions(t *testing.T) {
	le, be := binary.LittleEndian, binary.BigEndian
	file := slices.Concat(timedPcapng(le, 2, 0x8a, -100, 1000<<10+512), timedPcapng(be, 2, 0, 0, 2000), timedPcapng(le, 1, 6, 0, 0))
	got, err := readAll(NewReader(bytes.NewReader(file), "f"))
	if len(got) != 2 || got[0].At.Time.UnixMilli() != 900_500 || got[1].At.Time.Unix() != 2000 || !strings.Contains(err.Error(), "version 1.1") {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestReadCutAnywhere(t *testing.T) {
	for name, tc := range map[string]struct {
		file      []byte
		cleanEnds int
	}{"pcap": {classicPcap(binary.LittleEndian, 0xa1b2c3d4), 1}, "pcapng": {mixedPcapng(binary.LittleEndian), 8}} {
		clean := 0
		for size := 1; size < len(tc.file); size++ {
			if _, err := readAll(NewReader(bytes.NewReader(tc.file[:size]), "f")); errors.Is(err, io.EOF) {
				clean++
			} else if !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("%s cut at %d: %v", name, size, err)
			}
		}
		if clean != tc.cleanEnds {
			t.Errorf("%s: %d cuts pass for a clean end, but it has %d boundaries", name, clean, tc.cleanEnds)
		}
	}
}

func TestReadRefusesHostileLengths(t *testing.T) {
	le := binary.LittleEndian
	pcap, ng := classicPcap(le, 0xa1b2c3d4), mixedPcapng(le)
	for want, file := range map[string][]byte{
		"exceeds snap length":   slices.Concat(pcap, words(le, 0, 0, 1<<31-1, 1<<31-1)),
		"record is empty":       slices.Concat(pcap, make([]byte, 64)),
		"block claims":          slices.Concat(ng, words(le, enhancedPacketBlock, 1<<32-4, 0)),
		"two lengths differ":    slices.Concat(ng, words(le, 77, 12, 16)),
		"longer than its block": slices.Concat(ng, block(le, enhancedPacketBlock, words(le, 0, 0, 0, 1<<30, 1<<30))),
	} {
		got, err := readAll(NewReader(bytes.NewReader(file), "f"))
		if len(got) == 0 || !strings.Contains(err.Error(), want) {
			t.Errorf("%d packets and %q, want an error with %q", len(got), err, want)
		}
	}
}

func FuzzCaptureFile(f *testing.F) {
	trace := packettest.Trace{MSS: 3}
	c, s := trace.Connect(testClient, testServer)
	say(c, "request")
	trace.Swap()
	say(s, "reply")
	c.Close()
	s.Reset()
	f.Add(packettest.Pcap(trace.Packets))
	f.Add(mixedPcapng(binary.LittleEndian))
	f.Add(mixedPcapng(binary.BigEndian))
	f.Add(timedPcapng(binary.LittleEndian, 2, 0x9d, 7, 1<<40))
	f.Fuzz(func(t *testing.T, file []byte) {
		var got counter
		opened := 0
		a := NewAssembler(func(Conn) Stream { opened++; return &got })
		r := NewReader(bytes.NewReader(file), "f")
		r.OnKeyLog, r.OnDrops = func([]byte) {}, func(int64) {}
		for p, err := r.Next(); err == nil; p, err = r.Next() {
			a.Add(p)
		}
		if a.Close(); got.ends != opened || got.bytes > len(file) || a.heldBytes != 0 || a.live != 0 {
			t.Fatalf("%d opened, %+v, %d bytes held, %d live", opened, got, a.heldBytes, a.live)
		}
	})
}
