//go:build linux

package main

import (
	"bytes"
	"cmp"
	"fmt"
	"log"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// cost is what a command took. The zero cost is that of a peer that is not installed.
type cost struct {
	wall, cpu time.Duration
	peakBytes int64
}

func (c cost) String() string {
	if c.wall == 0 {
		return "not installed"
	}
	return fmt.Sprintf("%.2f s, %d MB", c.wall.Seconds(), c.peakBytes/1e6)
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

// once runs a command to its end, with its output discarded.
func (b *bench) once(program string, args ...string) cost {
	if !installed(program) {
		return cost{}
	}
	return b.run(exec.CommandContext(b.ctx, program, args...))
}

func (b *bench) run(cmd *exec.Cmd) cost {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		check(fmt.Errorf("%s: %w\n%s", cmd, err, &stderr))
	}
	return b.costOf(cmd, start)
}

// costOf returns and logs what a command has taken by its end.
func (b *bench) costOf(cmd *exec.Cmd, start time.Time) cost {
	c := cost{wall: time.Since(start), cpu: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}
	c.peakBytes = int64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) << 10 //nolint:unconvert // it is 32 bits on some systems
	log.Printf("%v: %s", c, strings.ReplaceAll(cmd.String(), b.dir+"/", ""))
	return c
}

// median runs a command several times, and returns the run of median time.
func (b *bench) median(program string, args ...string) cost {
	return b.medians(append([]string{program}, args...))[0]
}

// medians is median for commands that are to be compared. They take turns, so
// that a shared machine's slow minutes fall on all of them.
func (b *bench) medians(commands ...[]string) []cost {
	runs := make([][]cost, len(commands))
	for range max(1, b.runs) {
		for i, command := range commands {
			runs[i] = append(runs[i], b.once(command[0], command[1:]...))
		}
	}
	medians := make([]cost, len(commands))
	for i, costs := range runs {
		slices.SortFunc(costs, func(x, y cost) int { return cmp.Compare(x.wall, y.wall) })
		medians[i] = costs[len(costs)/2]
	}
	return medians
}

// ratio says how many times b fits into a.
func ratio(a, b time.Duration) string {
	if a == 0 || b == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f×", float64(a)/float64(b))
}
