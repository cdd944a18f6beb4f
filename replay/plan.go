package replay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// outputs lists the collections that an op writes, unless that is just the one that its command is on.
// The one that it may replace comes last.
func (o *op) outputs() (outputs []outcome.Output) {
	if !o.writes() || o.request.Collection != "" && !o.writesByPipeline() {
		return nil
	}
	eachNamespace(o.request, func(ns namespace, written bool) {
		if written {
			outputs = append(outputs, outcome.Output{Namespace: ns.db + "." + ns.name})
		}
	})
	if n := len(outputs); n > 0 {
		outputs[n-1].Replaced = o.destroys
	}
	return outputs
}

// spare notes what an op would have destroyed, if that kept it from being sent.
func (p *pass) spare(o *op) {
	if o.skip != outcome.NeedsAllowDrop {
		return
	}
	name := o.request.Namespace()
	if outputs := o.outputs(); outputs != nil {
		name = outputs[len(outputs)-1].Namespace
	}
	if db, _, _ := strings.Cut(name, "."); len(p.spared) < maxCollections {
		p.spared[databaseMap(p.remote.options.MapDB).database(db)+name[len(db):]] = true
	}
}

// planLoad says which collections the dump would make.
func (r *Remote) planLoad() wire.Warning {
	var names []string
	for _, c := range r.dump.Collections {
		if loadable(c) {
			names = append(names, databaseMap(r.options.MapDB).database(c.DB)+"."+c.Name)
		}
	}
	return wire.Warning{Code: "dump", Message: fmt.Sprintf("the dump's %d collections would be loaded first: %s", len(names), r.list(names))}
}

// list joins names in order. Only a dry run gives more than a few.
func (r *Remote) list(names []string) string {
	const few = 5
	if slices.Sort(names); !r.options.DryRun && len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}
