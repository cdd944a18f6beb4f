package writerolledback

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// settleTime is how long after a failover the members may take to show that its writes are safe.
const settleTime = 15 * time.Second

var actionNames = map[mongo.Action]string{mongo.Insert: "insert", mongo.Update: "update", mongo.Delete: "delete"}

// damage is what the end of one reign has cost.
type damage struct {
	reign *topology.Reign
	topology.Loss
	rule.Tally
	figures
	// all also counts the writes that the selection leaves out.
	all int64
	// incomplete is set if some had to make room.
	incomplete bool
}

// figures describe the selected writes.
type figures struct {
	// sure counts those that are proven gone.
	sure int64
	// first is the earliest write.
	first *write
	// actions, clients and namespaces count the writes.
	actions    map[string]int64
	clients    map[*history.Client]int64
	namespaces map[mongo.Namespace]int64
	concerns   map[int64]bool
}

func newFigures() figures {
	return figures{actions: map[string]int64{}, clients: map[*history.Client]int64{}, namespaces: map[mongo.Namespace]int64{}, concerns: map[int64]bool{}}
}

// assess returns nil for a reign that has lost nothing, as far as is known.
func (c *checker) assess(l *ledger) *damage {
	loss, possible := l.loss()
	if !possible {
		return nil
	}
	d := &damage{reign: l.reign, Loss: loss, figures: newFigures(), incomplete: l.forgotten > loss.Kept}
	for w, id := range l.after(loss.Kept) {
		gone := loss.From != 0 && w.stamp >= loss.From
		if !gone && l.reign.Suffices(w.w) {
			continue
		}
		d.all++
		before := d.Count
		selected := d.Add(c.Pass, w.asked(), w.namespace, func() rule.Note {
			note := rule.Note{Text: fmt.Sprintf("%s on %s is acknowledged, and at risk", actionNames[w.action], w.namespace), Values: rule.Named("_id", captured.Of(id))}
			if gone {
				note.Text = fmt.Sprintf("%s on %s is acknowledged, and later undone", actionNames[w.action], w.namespace)
			}
			if gone && !loss.Shown.Conn.Logged() {
				note.Related = []wire.Position{loss.Shown.Position}
			}
			return note
		})
		if selected && d.Count == 1 { // The first write within --since replaces those before.
			d.figures = newFigures()
		}
		if selected || d.Count > before {
			d.count(w, gone)
		}
	}
	if d.all == 0 && l.reign.Rollback == nil {
		return nil
	}
	return d
}

// until is when the incident is over.
func (d *damage) until() time.Time { return rule.Later(d.reign.Ended.Time, d.reign.Undone.Time) }

func (d *damage) count(w *write, gone bool) {
	if gone {
		d.sure++
	}
	if d.first == nil || w.nano < d.first.nano {
		d.first = w
	}
	d.actions[actionNames[w.action]]++
	d.clients[w.conn.Owner()]++
	d.namespaces[w.namespace]++
	d.concerns[w.w] = true
}

func (c *checker) Report(s *rule.Sheet) {
	taken := map[rule.Where]bool{}
	for _, l := range c.ledgers {
		d := c.assess(l)
		if d == nil {
			continue
		}
		var v rule.Verdict
		switch next := l.reign.Successor; {
		case d.all == 0:
			v = c.fromLog(d, l)
		case s.Settled && d.sure == 0 && (next == nil || next.Writable.Conn == nil || c.Since(next.Writable.Time) < settleTime):
			continue
		case d.Count > 0:
			v = d.verdict()
		}
		if d.Count == 0 {
			continue
		}
		w := d.where()
		if taken[w] {
			w.Detail = "until " + words.Clock(l.reign.Ended.Time)
		}
		taken[w] = true
		d.Times.Stretch(d.until())
		s.Add(w, &d.Tally, v)
	}
}

func (d *damage) where() (w rule.Where) {
	if len(d.clients) == 1 {
		client := d.first.conn.Owner()
		w = rule.Where{Client: client.Address(), Application: client.Application(), Driver: client.Driver()}
	}
	if len(d.namespaces) == 1 {
		w.Namespace = commonest(d.namespaces, mongo.Namespace.Compare)[0]
	}
	w.Server = d.reign.Server().Name()
	return w
}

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
