package wire

import (
	"fmt"
	"slices"
)

// OpCode is the type of a wire message.
type OpCode int32

// The opcodes, current and legacy.
const (
	OpReply        OpCode = 1
	OpUpdate       OpCode = 2001
	OpInsert       OpCode = 2002
	OpQuery        OpCode = 2004
	OpGetMore      OpCode = 2005
	OpDelete       OpCode = 2006
	OpKillCursors  OpCode = 2007
	OpCommand      OpCode = 2010
	OpCommandReply OpCode = 2011
	OpCompressed   OpCode = 2012
	OpMsg          OpCode = 2013
)

var opNames = [...]string{
	OpReply: "OP_REPLY", OpUpdate: "OP_UPDATE", OpInsert: "OP_INSERT", OpQuery: "OP_QUERY",
	OpGetMore: "OP_GET_MORE", OpDelete: "OP_DELETE", OpKillCursors: "OP_KILL_CURSORS",
	OpCommand: "OP_COMMAND", OpCommandReply: "OP_COMMANDREPLY", OpCompressed: "OP_COMPRESSED", OpMsg: "OP_MSG",
}

// String is the opcode's name in MongoDB's manual.
func (op OpCode) String() string {
	if op.Known() {
		return opNames[op]
	}
	return fmt.Sprintf("opcode %d", op)
}

// Known reports whether op is one of the opcodes above.
func (op OpCode) Known() bool { return op >= 0 && int(op) < len(opNames) && opNames[op] != "" }

// Flags are the flag bits of OP_MSG.
type Flags uint32

// The flags.
const (
	ChecksumPresent Flags = 1 << 0
	MoreToCome      Flags = 1 << 1
	ExhaustAllowed  Flags = 1 << 16
)

// Compressor is the algorithm of an OP_COMPRESSED message.
type Compressor uint8

// The compressors. Uncompressed is a message outside OP_COMPRESSED, so the
// others are one more than their ids on the wire.
const (
	Uncompressed Compressor = iota
	Noop
	Snappy
	Zlib
	Zstd
)

var compressorNames = [...]string{"none", "noop", "snappy", "zlib", "zstd"}

// String is the name under which a handshake offers the compressor.
func (c Compressor) String() string {
	if int(c) >= len(compressorNames) {
		return fmt.Sprintf("compressor %d", c-1)
	}
	return compressorNames[c]
}

// CompressorNamed is the inverse of [Compressor.String]. It reports false for
// a name that is no compressor's.
func CompressorNamed(name string) (Compressor, bool) {
	at := slices.Index(compressorNames[:], name)
	return Compressor(max(at, 0)), at > 0
}
