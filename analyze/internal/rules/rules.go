// Package rules lists the rules. To add one, give it a package below this one and name it in [All].
package rules

import (
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/changeeventinvalid"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/changestreamrestart"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/changestreamstalled"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/collectionscan"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/cursorleak"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/duplicatekey"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/errorburst"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/indexlost"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/indexoptiontype"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/latencyspike"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/lostreply"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/orphanedanswer"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/orphanedreply"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/reconnectchurn"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/redundantscram"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/retrystorm"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/stuckrecovering"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/ttlnotexpiring"
)

// All is every rule, in the order in which reports list them.
var All = []*rule.Rule{
	reconnectchurn.Rule,
	redundantscram.Rule,
	orphanedanswer.Rule,
	duplicatekey.Rule,
	indexlost.Rule,
	ttlnotexpiring.Rule,
	lostreply.Rule,
	changestreamrestart.Rule,
	changestreamstalled.Rule,
	changeeventinvalid.Rule,
	orphanedreply.Rule,
	cursorleak.Rule,
	indexoptiontype.Rule,
	collectionscan.Rule,
	stuckrecovering.Rule,
	retrystorm.Rule,
	latencyspike.Rule,
	errorburst.Rule,
}
