package main

import (
	"cmp"
	"math"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"
)

// The defaults of --max-memory. That of an analysis keeps the process under 1.5 GB.
const (
	analysisMemory byteSize = 500e6
	serverMemory   byteSize = 4e9
)

// otherMemory is what the process is allowed beside the bundled server.
const otherMemory = 200e6

// memoryFlag is --max-memory.
type memoryFlag struct{ size byteSize }

func (f *memoryFlag) register(cmd *cobra.Command, standard byteSize, usage string) {
	f.size = standard
	cmd.Flags().Var(&f.size, "max-memory", usage+"; 0 is no limit. A container's limit lowers the default")
}

// apply returns the bundled server's limit, and gives the Go runtime one to match unless the user has.
func (f *memoryFlag) apply(cmd *cobra.Command) int64 {
	// Where no limit can be read, there is taken to be none.
	container, _ := memlimit.FromCgroup()
	server, process := memoryLimits(int64(f.size), cmd.Flags().Changed("max-memory"), int64(min(container, math.MaxInt64)))
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(process)
	}
	return server
}

// memoryLimits returns the limits of the bundled server and of the Go runtime. A size or a container of 0 has none.
// The server may take twice its limit: once for what it holds, and once for the command that runs.
func memoryLimits(size int64, chosen bool, container int64) (server, process int64) {
	// A tenth is left for the program's code and the kernel's buffers.
	usable := cmp.Or(container-container/10, math.MaxInt64)
	if !chosen {
		size = min(size, max((usable-otherMemory)/2, usable/8))
	}
	if size == 0 || size > (usable-otherMemory)/2 {
		return size, usable
	}
	return size, 2*size + otherMemory
}
