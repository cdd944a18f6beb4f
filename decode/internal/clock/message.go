package clock

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

const (
	// maxHello is more than a hello or its reply takes for a set of fifty members.
	maxHello = 8 << 10
	// replyTail holds the cluster time with which a reply ends.
	replyTail = 64
	// minSeconds is in 2004. A lower cluster time is a mere counter, as in PoppyDB.
	minSeconds = 1 << 30
	// maxMillis is in the year 2248.
	maxMillis = 1 << 43
)

// Fields are found by their type and name, since the message may be incomplete and most have none of them.
var (
	localTimeField     = []byte("\x09localTime\x00")
	helloField         = []byte("maxBsonObjectSize\x00")
	awaitField         = []byte("maxAwaitTimeMS\x00")
	versionField       = []byte("\x03topologyVersion\x00")
	operationTimeField = []byte("\x11operationTime\x00")
)

// Read notes the times in the bytes that begin a message.
func (s *Sample) Read(message []byte) {
	s.LocalTime, s.ClusterTime, s.Awaits = 0, 0, 0
	if len(message) <= wire.HeaderSize {
		return
	}
	if wire.ParseHeader(message).ResponseTo != 0 {
		s.LocalTime = LocalTime(message)
	}
	if s.Timestamp != 0 { // the worse clocks will not be needed
		return
	}
	s.ClusterTime = ClusterTime(message)
	if len(message) <= maxHello && bytes.Contains(message, versionField) {
		if value := after(message, awaitField, 4); value != nil {
			s.Awaits = time.Duration(binary.LittleEndian.Uint32(value)) * time.Millisecond
		}
	}
}

// LocalTime is the server's time in a reply to hello, and 0 for any other message.
func LocalTime(message []byte) time.Duration {
	if len(message) > maxHello {
		return 0
	}
	value := after(message, localTimeField, 8)
	if value == nil || !bytes.Contains(message, helloField) || binary.LittleEndian.Uint64(value) > maxMillis {
		return 0
	}
	return time.Duration(binary.LittleEndian.Uint64(value)) * time.Millisecond
}

// ClusterTime is the operationTime with which a reply ends, or 0.
func ClusterTime(message []byte) time.Duration {
	if value := after(message[max(0, len(message)-replyTail):], operationTimeField, 8); value != nil {
		if seconds := binary.LittleEndian.Uint32(value[4:]); seconds >= minSeconds {
			return time.Duration(seconds) * time.Second
		}
	}
	return 0
}

// after returns what follows a field's name, if that is at least size bytes.
func after(message, field []byte, size int) []byte {
	if _, value, _ := bytes.Cut(message, field); len(value) >= size {
		return value
	}
	return nil
}
