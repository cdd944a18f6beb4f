package restore

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/words"
)

// gap is something that could not be judged. As an error it costs that one thing, and not the check.
type gap struct {
	// why is a format for the list of all subjects with the same reason. It ends in the remedy.
	why     string
	subject string
}

func (g gap) Error() string { return fmt.Sprintf(g.why, g.subject) }

// mayNotRead is the gap for a refusal as unauthorised.
func mayNotRead(c *collection, refusal error) gap {
	if strings.Contains(refusal.Error(), "connecting directly to a shard") {
		return gap{"not authorised to read %s on a shard itself: grant the roles directShardOperations and clusterMonitor, or check through mongos", c.db}
	}
	if c.bare {
		return gap{"not authorised to read the buckets of %s: grant the role backup", c.namespace()}
	}
	return gap{"not authorised to read %[1]s: grant the role read on %[1]s", c.db}
}

func mayNotReadAccounts(side string) gap {
	return gap{"not authorised to read the users and roles of %s: grant the role backup, or leave them out by naming the databases with --ns", side}
}

// lacking is the gap for a definition that the bundled server, which judges them, cannot follow.
func lacking(subject string) gap {
	return gap{"%s could not be judged, for a feature that the bundled server lacks: try the restore, or leave it out with --ns", subject}
}

// describeGaps gives each reason once, with all its subjects.
func describeGaps(gaps []gap) string {
	subjects := map[string][]string{}
	for _, g := range gaps {
		subjects[g.why] = append(subjects[g.why], g.subject)
	}
	var reasons []string
	for _, why := range slices.Sorted(maps.Keys(subjects)) {
		slices.Sort(subjects[why])
		reasons = append(reasons, gap{why, words.FirstFew(slices.Compact(subjects[why]), named)}.Error())
	}
	return strings.Join(reasons, "; ")
}

// named is how many subjects a sentence names.
const named = 10
