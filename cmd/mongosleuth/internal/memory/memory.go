// Package memory divides the process's memory between the bundled server and the Go runtime.
//
// A command that the bundled server runs may take as much as its limit again, so the Go runtime is given twice the
// limit plus 200 MB, unless GOMEMLIMIT is set. In a Linux container, the runtime gets at most 90% of the container's
// limit, and the default is lowered to match: to 350 MB in a container of 1 GB.
package memory

import (
	"cmp"
	"math"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// The default limits of the bundled server. That of an analysis keeps the process under 1.5 GB.
const (
	ForAnalysis = 500e6
	ForServer   = 4e9
)

// other is what the process is allowed beside the bundled server.
const other = 200e6

// slack is never touched, so it takes no memory. The collector counts it as live, and lets the heap grow by that much more.
var slack []byte //nolint:unused // It only has to stay reachable.

// CollectLessOften spaces out collections while the heap is small. Reading a capture keeps
// a few megabytes and makes hundreds a second, so one would otherwise nearly always be running.
func CollectLessOften() {
	const size = 8 << 20
	slack = make([]byte, size)
}

// Limit returns the bundled server's limit, which is size unless the user has not chosen it and
// the container is too small. It gives the Go runtime a limit to match, unless GOMEMLIMIT is set.
func Limit(size int64, chosen bool) int64 {
	// Where no limit can be read, there is taken to be none.
	container, _ := memlimit.FromCgroup()
	server, process := limits(size, chosen, int64(min(container, math.MaxInt64)))
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(process)
	}
	return server
}

// limits returns the limits of the bundled server and of the Go runtime. A size or a container of 0 has none.
// The server may take twice its limit: once for what it holds, and once for the command that runs.
func limits(size int64, chosen bool, container int64) (server, process int64) {
	// A tenth is left for the program's code and the kernel's buffers.
	usable := cmp.Or(container-container/10, math.MaxInt64)
	if !chosen {
		size = min(size, max((usable-other)/2, usable/8))
	}
	if size == 0 || size > (usable-other)/2 {
		return size, usable
	}
	return size, 2*size + other
}
