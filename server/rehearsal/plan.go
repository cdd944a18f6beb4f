// Package rehearsal describes the faults that the bundled replica set can stage, and what they did to the writes of its clients.
//
// A write is one command that changes documents, or the commit of a transaction that does. Writes are not counted
// during an event. With the same seed, an application that writes in the same order meets events that are counted in
// writes at the same points.
//
// The setting at counts from the server's start, and every from the end of one event to the next. A rollback counts its
// duration from the first write that the primary takes alone, or the first command that waits for the others. Under
// lag, as many secondaries stop as a majority can spare, and at least one.
package rehearsal

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Kind is a kind of fault.
type Kind string

// The kinds. The write at which one is due has been applied and replicated, and still awaits its reply, when the fault comes.
const (
	// LostReply closes the write's connection.
	LostReply Kind = "lost-reply"
	// StepDown hands the primary's role to another member.
	StepDown Kind = "step-down"
	// Crash kills the primary, and starts it again.
	Crash Kind = "crash"
	// Rollback cuts the primary off from the other members, which elect one that lacks its later writes.
	Rollback Kind = "rollback"
	// Lag holds back as many secondaries as a majority can spare, and at least one.
	Lag Kind = "lag"
	// FullRestart kills all members at once, and starts them again.
	FullRestart Kind = "full-restart"
	// FullRestartWithoutIndexes brings them back with no index but that on _id, as a restore of documents alone does.
	FullRestartWithoutIndexes Kind = "full-restart-without-indexes"
	// Failover is one that no plan has staged, and that undid writes.
	Failover Kind = "failover"
)

// Kinds are those that can be planned.
var Kinds = []Kind{LostReply, StepDown, Crash, Rollback, Lag, FullRestart, FullRestartWithoutIndexes}

// Members is the size of the smallest set on which a fault can be staged.
func (k Kind) Members() int {
	switch k {
	case Rollback:
		return 3
	case StepDown, Lag:
		return 2
	}
	return 1
}

// Lasts reports whether a fault keeps members down, cut off or held back for a time.
func (k Kind) Lasts() bool { return k != LostReply && k != StepDown && k != Failover }

// Plan says what is staged and when.
type Plan struct {
	Kind Kind
	// At is the wait for the first event. Every is that from the end of each to the next, and zero for a single event.
	At, Every Wait
	// For is how long members stay down, cut off or held back.
	For time.Duration
}

// Wait is a number of writes or a time, which the seed picks from a range.
type Wait struct {
	// Timed is set if Least and Most are nanoseconds.
	Timed       bool
	Least, Most int64
}

// Pick returns a number in the range.
func (w Wait) Pick(random *rand.Rand) int64 { return w.Least + random.Int64N(w.Most-w.Least+1) }

// The defaults of a plan. The first few writes of a test suite are often its set-up.
var (
	defaultAt  = Wait{Least: 5, Most: 10}
	defaultFor = time.Second
)

// Parse reads a kind, which a colon and settings may follow, as in "crash:at=100,every=5s-10s,for=2s".
func Parse(text string) (Plan, error) {
	name, settings, _ := strings.Cut(text, ":")
	p := Plan{Kind: Kind(name), For: defaultFor}
	if !slices.Contains(Kinds, p.Kind) {
		var names []string
		for _, kind := range Kinds {
			names = append(names, string(kind))
		}
		return Plan{}, fmt.Errorf("there is no event %q: choose from %s", name, strings.Join(names, ", "))
	}
	given := map[string]bool{}
	for setting := range strings.FieldsFuncSeq(settings, func(r rune) bool { return r == ',' }) {
		key, value, _ := strings.Cut(strings.TrimSpace(setting), "=")
		if given[key] {
			return Plan{}, fmt.Errorf("%q gives %s twice", text, key)
		}
		given[key] = true
		if err := p.set(key, value); err != nil {
			return Plan{}, fmt.Errorf("%s in %q: %w", setting, text, err)
		}
	}
	p.At = cmp.Or(p.At, p.Every, defaultAt)
	return p, nil
}

func (p *Plan) set(key, value string) (err error) {
	switch key {
	case "at":
		p.At, err = parseWait(value)
	case "every":
		p.Every, err = parseWait(value)
	case "for":
		if !p.Kind.Lasts() {
			return fmt.Errorf("a %s takes no time", p.Kind)
		}
		if p.For, err = time.ParseDuration(value); err != nil || p.For <= 0 {
			return errors.New("give a time above zero, such as 2s")
		}
	default:
		return errors.New("the settings are at, every and for")
	}
	return err
}

func parseWait(text string) (Wait, error) {
	first, second, ranged := strings.Cut(text, "-")
	if !ranged {
		second = first
	}
	least, timed := parseBound(first)
	most, alsoTimed := parseBound(second)
	if least <= 0 || most < least || timed != alsoTimed {
		return Wait{}, errors.New("give a number of writes or a time above zero, or a range of either, such as 100, 5s or 10-50")
	}
	return Wait{timed, least, most}, nil
}

// parseBound returns 0 for what is neither a number nor a time.
func parseBound(text string) (n int64, timed bool) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, false
	}
	d, _ := time.ParseDuration(text)
	return int64(d), true
}
