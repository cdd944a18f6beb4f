//go:build linux

package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"log"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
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

// analyze runs that command, and reads its report.
func (b *bench) analyze(stdin io.Reader, args ...string) (cost, *analyze.Report) {
	var printed bytes.Buffer
	cmd := exec.CommandContext(b.ctx, b.binary, append([]string{"analyze", "--format", "json"}, args...)...)
	cmd.Stdin, cmd.Stdout = stdin, &printed
	c := b.run(cmd)
	return c, must(analyze.ReadReport(&printed))
}

// costOf returns and logs what a command has taken by its end.
func (b *bench) costOf(cmd *exec.Cmd, start time.Time) cost {
	c := cost{wall: time.Since(start), cpu: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}
	c.peakBytes = int64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) << 10 //nolint:unconvert // it is 32 bits on some systems
	log.Printf("%v: %s", c, strings.ReplaceAll(cmd.String(), b.dir+"/", ""))
	return c
}

// job is something to measure.
type job func() cost

func (b *bench) command(program string, args ...string) job {
	return func() cost { return b.once(program, args...) }
}

// series is the runs of one job, from the fastest to the slowest.
type series []cost

func (s series) median() time.Duration { return s[len(s)/2].wall }

func (s series) medianCPU() time.Duration {
	return slices.SortedFunc(slices.Values(s), func(x, y cost) int { return cmp.Compare(x.cpu, y.cpu) })[len(s)/2].cpu
}

// String gives the median, the spread and the highest peak.
func (s series) String() string {
	if len(s) == 1 || s.median() == 0 {
		return s[0].String()
	}
	peak := slices.MaxFunc(s, func(x, y cost) int { return cmp.Compare(x.peakBytes, y.peakBytes) }).peakBytes
	return fmt.Sprintf("%.2f s (%.2f to %.2f), %d MB", s.median().Seconds(), s[0].wall.Seconds(), s[len(s)-1].wall.Seconds(), peak/1e6)
}

// inTurns runs jobs that are to be compared. They take turns, so that a shared
// machine's slow minutes fall on all of them.
func (b *bench) inTurns(jobs ...job) []series {
	all := make([]series, len(jobs))
	for range max(1, b.runs) {
		for i, job := range jobs {
			all[i] = append(all[i], job())
		}
	}
	for _, s := range all {
		slices.SortFunc(s, func(x, y cost) int { return cmp.Compare(x.wall, y.wall) })
	}
	return all
}

// ratio says how many times b fits into a, and what that means.
func ratio[N time.Duration | float64](a, b N, meaning string) string {
	if a == 0 || b == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2f× %s", float64(a)/float64(b), meaning)
}
