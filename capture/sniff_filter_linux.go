package capture

import (
	"fmt"
	"slices"

	"github.com/gopacket/gopacket/layers"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// maxSniffedPorts is the most ports that a [Sniffer] takes.
const maxSniffedPorts = 256

const protocolTCP = uint32(layers.IPProtocolTCP)

var (
	accept = bpf.RetConstant{Val: ringBlockSize}
	reject = bpf.RetConstant{Val: 0}
)

// socketFilter is the program that the kernel runs on each packet, which starts at its IP header.
func socketFilter(ports []uint16) ([]bpf.RawInstruction, error) {
	if len(ports) == 0 || len(ports) > maxSniffedPorts {
		return nil, fmt.Errorf("a capture takes from 1 to %d ports, not %d", maxSniffedPorts, len(ports))
	}
	return bpf.Assemble(append([]bpf.Instruction{
		// A loopback packet passes twice: once going out and once coming in.
		bpf.LoadExtension{Num: bpf.ExtLinkLayerType},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: unix.ARPHRD_LOOPBACK, SkipTrue: 3},
		bpf.LoadExtension{Num: bpf.ExtType},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: unix.PACKET_OUTGOING, SkipTrue: 1},
		reject,

		bpf.LoadExtension{Num: bpf.ExtProto},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.ETH_P_IP, SkipTrue: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.ETH_P_IPV6, SkipTrue: 1},
		reject,
	}, portFilter(ports)...))
}

// portFilter accepts the IP packets that carry TCP to or from one of ports,
// and fragments of TCP whose ports it cannot see.
func portFilter(ports []uint16) []bpf.Instruction {
	// Each of these two leaves the offset of the TCP header in X.
	ipv6 := ipv6Filter()
	ipv4 := []bpf.Instruction{
		bpf.LoadAbsolute{Off: 9, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: protocolTCP, SkipTrue: 1},
		reject,
		bpf.LoadAbsolute{Off: 6, Size: 2},
		bpf.JumpIf{Cond: bpf.JumpBitsNotSet, Val: 0x1fff, SkipTrue: 1},
		accept,
		bpf.LoadMemShift{Off: 0},
		bpf.Jump{Skip: uint32(len(ipv6))},
	}
	program := []bpf.Instruction{
		bpf.LoadAbsolute{Off: 0, Size: 1},
		bpf.ALUOpConstant{Op: bpf.ALUOpShiftRight, Val: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: 6, SkipTrue: uint8(len(ipv4))},
	}
	program = append(append(program, ipv4...), ipv6...)
	for _, portOffset := range []uint32{0, 2} {
		program = append(program, bpf.LoadIndirect{Off: portOffset, Size: 2})
		for _, port := range ports {
			program = append(program, bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: uint32(port), SkipTrue: 1}, accept)
		}
	}
	return append(program, reject)
}

// ipv6Filter steps over extension headers. The kernel allows no loop, so there is a step for each.
func ipv6Filter() []bpf.Instruction {
	const (
		mostHeaders    = 8
		destination    = uint32(layers.IPProtocolIPv6Destination)
		authentication = uint32(layers.IPProtocolAH)
	)
	// A fragment names only the first header of what was split.
	fragment := []bpf.Instruction{
		bpf.LoadIndirect{Off: 0, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: protocolTCP, SkipTrue: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: destination, SkipTrue: 1},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: authentication, SkipFalse: 1},
		accept,
		reject,
	}
	// A step takes the kind of a header in A and its offset in X, and leaves those of the next.
	n := uint8(len(fragment))
	step := slices.Concat([]bpf.Instruction{
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(layers.IPProtocolIPv6HopByHop), SkipTrue: 4 + n + 3},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(layers.IPProtocolIPv6Routing), SkipTrue: 3 + n + 3},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: destination, SkipTrue: 2 + n + 3},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: authentication, SkipTrue: 1 + n},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(layers.IPProtocolIPv6Fragment), SkipFalse: n - 1},
	}, fragment, []bpf.Instruction{
		// Beyond the first 8 bytes, the authentication header counts its length in fours, and the others in eights.
		bpf.LoadIndirect{Off: 1, Size: 1},
		bpf.ALUOpConstant{Op: bpf.ALUOpMul, Val: 4},
		bpf.Jump{Skip: 2},
		bpf.LoadIndirect{Off: 1, Size: 1},
		bpf.ALUOpConstant{Op: bpf.ALUOpMul, Val: 8},
		bpf.ALUOpConstant{Op: bpf.ALUOpAdd, Val: 8},
		bpf.ALUOpX{Op: bpf.ALUOpAdd},
		bpf.StoreScratch{Src: bpf.RegA},
		bpf.LoadIndirect{Off: 0, Size: 1},
		bpf.LoadScratch{Dst: bpf.RegX},
	})
	program := []bpf.Instruction{bpf.JumpIf{Cond: bpf.JumpEqual, Val: protocolTCP, SkipTrue: 1}, reject}
	for range mostHeaders {
		done := bpf.JumpIf{Cond: bpf.JumpEqual, Val: protocolTCP, SkipTrue: uint8(len(step) + len(program))}
		program = slices.Concat([]bpf.Instruction{done}, step, program)
	}
	return append([]bpf.Instruction{bpf.LoadConstant{Dst: bpf.RegX, Val: 40}, bpf.LoadAbsolute{Off: 6, Size: 1}}, program...)
}
