package writerolledback

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// commonest sorts the keys by their counts.
func commonest[K comparable](counts map[K]int64, tie func(a, b K) int) []K {
	return slices.SortedFunc(maps.Keys(counts), func(a, b K) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), tie(a, b)) })
}

// what is "57 inserts", or "60 writes (57 inserts and 3 deletes)".
func (d *damage) what() string {
	var kinds []string
	for _, action := range commonest(d.actions, strings.Compare) {
		kinds = append(kinds, words.Counted(d.actions[action], action))
	}
	if len(kinds) == 1 {
		return kinds[0]
	}
	return fmt.Sprintf("%s (%s)", words.Counted(d.Count, "write"), words.Listed(kinds))
}

// in names the namespaces, unless the finding's subject does.
func (d *damage) in() string {
	var names []string
	for _, ns := range commonest(d.namespaces, mongo.Namespace.Compare) {
		names = append(names, ns.String())
	}
	return words.When(len(names) > 1, " on %s", words.FirstFew(names, 3))
}

// who lists the clients that were told of success.
func (d *damage) who() (names []string) {
	counts := map[string]int64{}
	for client, n := range d.clients {
		counts[words.Client(client.Address(), client.Application())] += n
	}
	return commonest(counts, strings.Compare)
}

func (d *damage) verdict() rule.Verdict {
	r, who := d.reign, d.who()
	server, them := r.Server().Name(), words.Verb(d.Count, "it", "them")
	told := fmt.Sprintf("%s%s that %s %s told had succeeded", d.what(), d.in(), words.Listed(who), words.Verb(int64(len(who)), "was", "were"))
	if d.incomplete {
		told = "At least " + told
	}
	v := rule.Verdict{Severity: finding.Error, Cause: "undone", Metrics: rule.Metrics{"proven": float64(d.sure)}}
	state := words.Verb(d.Count, "is", "are") + " gone"
	switch {
	case d.sure == d.Count:
	case d.sure > 0:
		state = fmt.Sprintf("%s gone, %s of them for certain", either(d.Likely, "are probably", "may be"), words.Whole(float64(d.sure)))
	case d.Likely:
		v.Severity, v.Cause, state = finding.Warning, "at-risk", words.Verb(d.Count, "is", "are")+" probably gone"
	default:
		v.Severity, v.Cause, state = finding.Info, "at-risk", words.Verb(d.Count, "is", "are")+" at risk"
	}
	v.Summary = words.Sentences(
		fmt.Sprintf("%s %s.", told, state),
		fmt.Sprintf("%s acknowledged %s with %s %s, and %s.", server, them, d.concern(), d.circumstance(), d.sequel(them)),
		d.others())
	v.Advice = words.Sentences(d.remedy(), words.When(d.sure == 0, "Look for the _ids that --evidence all lists."), d.folder())
	v.Story = []rule.Moment{{At: d.first.asked(), Text: fmt.Sprintf("%s acknowledges the first write that no other member is seen to get", server)}}
	if r.Cause == topology.ByIsolation {
		v.Story[0].Text = fmt.Sprintf("%s stops reaching a majority; %s %s on writing to it", server, words.Listed(who), words.Verb(int64(len(who)), "goes", "go"))
	}
	return v
}

func either(first bool, a, b string) string {
	if first {
		return a
	}
	return b
}

func (d *damage) concern() string {
	var names []string
	for _, w := range slices.Sorted(maps.Keys(d.concerns)) {
		names = append(names, either(w == 0, "the default write concern", fmt.Sprint("w:", w)))
	}
	return strings.Join(names, " or ")
}

func (d *damage) circumstance() string {
	switch d.reign.Cause {
	case topology.ByIsolation:
		return "while it could not reach a majority"
	case topology.ByCrash:
		return "before it went down"
	case topology.BySilence:
		return "before it stopped answering"
	case topology.ByShutdown:
		return "before it shut down"
	case topology.ByStepDown:
		return "before it stepped down"
	}
	return "before it was replaced"
}

func (d *damage) sequel(them string) string {
	switch next := d.reign.Successor; {
	case d.sure > 0 && d.reign.Undone.Conn != nil:
		return fmt.Sprintf("undid %s when it rejoined", them)
	case d.reign.Undone.Conn != nil:
		return "rolled back when it rejoined"
	case d.sure > 0 && d.Proof == topology.NotFound:
		return fmt.Sprintf("a later read on %s lacks one", next.Server().Name())
	case next != nil && d.sure > 0:
		return fmt.Sprintf("%s took over without %s", next.Server().Name(), them)
	case next != nil && d.Likely:
		return fmt.Sprintf("%s, last seen without %s, took over before it was back", next.Server().Name(), them)
	}
	return "no other member was seen to hold " + them
}

// others says if the log counts more than the traffic shows.
func (d *damage) others() string {
	var logged int64
	for _, n := range undone(d.reign.Rollback) {
		logged += n
	}
	return words.When(logged > d.all, "The log counts %s undone in all.", words.Counted(logged, "change"))
}

func (d *damage) remedy() string {
	return `Write with w: "majority"` + words.When(d.concerns[0], ", or make that the set's default") + "."
}

// folder says where the documents are. Only those that existed when the member rolled back are saved.
func (d *damage) folder() string {
	r := d.reign
	server := r.Server().Name()
	switch {
	case d.actions["delete"] == d.Count:
		return "Send the deletes again: their documents are back."
	case r.Rollback != nil && r.Rollback.Folder != "":
		return fmt.Sprintf("The documents are in %s on %s.", r.Rollback.Folder, r.Summary.Conn.Server().Name())
	case r.Rollback != nil:
		return "The member saved no copy of the documents."
	case r.Undone.Conn != nil:
		return fmt.Sprintf("The documents are in the rollback folder of %s.", server)
	}
	return fmt.Sprintf("When %s rejoins, it saves what it undoes in its rollback folder.", server)
}
