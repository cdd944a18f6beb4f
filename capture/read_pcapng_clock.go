package capture

import (
	"encoding/binary"
	"math"
	"math/bits"
	"time"
)

// interfaceClock is how an interface of a pcapng counts time.
//
// pcapgo misreads binary resolutions and whole seconds. So it is shown interfaces without
// their options, for which it takes a tick to be a microsecond, and its times are converted here.
type interfaceClock struct {
	// resolution is if_tsresol: a tick is 10 to the minus this, or 2 if the top bit is set.
	resolution byte
	// offset is if_tsoffset, in seconds.
	offset int64
}

const microseconds = 6

// clockIn reads the options of an interface.
func clockIn(options []byte, order binary.ByteOrder) interfaceClock {
	const endOption, resolutionOption, offsetOption = 0, 9, 14
	clock := interfaceClock{resolution: microseconds}
	for len(options) >= 4 {
		code, size := order.Uint16(options), int(order.Uint16(options[2:]))
		value := options[4:]
		switch {
		case code == endOption || size > len(value):
			return clock
		case code == resolutionOption && size >= 1:
			clock.resolution = value[0]
		case code == offsetOption && size >= 8:
			clock.offset = int64(order.Uint64(value))
		}
		options = value[min(len(value), (size+3)&^3):]
	}
	return clock
}

// convert takes a time that pcapgo gave. It returns zero for none, and for one that no packet can have.
func (c interfaceClock) convert(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	seconds, nanos := c.split(uint64(t.Unix())*1e6 + uint64(t.Nanosecond())/1e3)
	if unix := seconds + uint64(c.offset); unix <= math.MaxUint32 && seconds <= math.MaxInt64 {
		return time.Unix(int64(unix), int64(nanos)).UTC()
	}
	return time.Time{}
}

func (c interfaceClock) split(ticks uint64) (seconds, nanos uint64) {
	const isBinary = 0x80
	exponent := c.resolution &^ isBinary
	if c.resolution&isBinary != 0 {
		seconds = ticks >> exponent
		high, low := bits.Mul64(ticks-seconds<<exponent, 1e9)
		if exponent >= 64 {
			return 0, high >> (exponent - 64)
		}
		return seconds, high<<(64-exponent) | low>>exponent
	}
	for ; exponent > 9; exponent-- {
		ticks /= 10
	}
	perSecond := uint64(math.Pow10(int(exponent)))
	return ticks / perSecond, ticks % perSecond * (1e9 / perSecond)
}
