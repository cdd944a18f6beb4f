package memory

import (
	"math"
	"runtime/debug"
	"testing"
)

func TestMemoryLimits(t *testing.T) {
	for name, c := range map[string]struct {
		size                       int64
		chosen                     bool
		container, server, process int64
	}{
		"analyze":                      {ForAnalysis, false, 0, 500e6, 1200e6},
		"serve":                        {ForServer, false, 0, 4e9, 8.2e9},
		"a chosen size":                {200e6, true, 0, 200e6, 600e6},
		"no limit":                     {0, true, 0, 0, math.MaxInt64},
		"the largest size":             {math.MaxInt64, true, 0, math.MaxInt64, math.MaxInt64},
		"a large container":            {ForAnalysis, false, 16e9, 500e6, 1200e6},
		"a small container":            {ForServer, false, 1e9, 350e6, 900e6},
		"a tiny container":             {ForServer, false, 160e6, 18e6, 144e6},
		"a chosen size in a container": {800e6, true, 1e9, 800e6, 900e6},
		"no limit in a container":      {0, true, 1e9, 0, 900e6},
	} {
		if server, process := limits(c.size, c.chosen, c.container); server != c.server || process != c.process {
			t.Errorf("%s: limits of %d and %d, want %d and %d", name, server, process, c.server, c.process)
		}
	}
}

func TestTheRuntimeIsLimitedUnlessTheUserHasDoneThat(t *testing.T) {
	const earlier = 7 << 30
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(earlier))
	t.Setenv("GOMEMLIMIT", "7GiB")
	Limit(100e6, false)
	if debug.SetMemoryLimit(-1) != earlier {
		t.Error("GOMEMLIMIT was overruled")
	}
	t.Setenv("GOMEMLIMIT", "")
	Limit(100e6, false)
	if debug.SetMemoryLimit(-1) > 400e6 {
		t.Errorf("the runtime's limit is %d", debug.SetMemoryLimit(-1))
	}
}
