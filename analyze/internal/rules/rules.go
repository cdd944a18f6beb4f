// Package rules lists the rules. To add one, give it a package below this one and name it in [Questions].
package rules

import (
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/blockingtransaction"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/changeeventinvalid"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/changestreamrestart"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/changestreamstalled"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/collectionscan"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/connectfailure"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/connectionleak"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/cursorleak"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/cursorlost"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/deadconnection"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/destructivewrite"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/duplicatekey"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/errorburst"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/indexlost"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/indexoptiontype"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/latencyspike"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/loginfailure"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/lostreply"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/networkloss"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/noprimary"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/orphanedanswer"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/orphanedreply"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/poolsaturation"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/reconnectchurn"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/redundantscram"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/retrystorm"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/serverfailure"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/slowreader"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/staleread"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/stuckrecovering"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/ttlnotexpiring"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/wastefulquery"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/writeappliedtwice"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/writeconcerntimeout"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/writeconflict"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules/writerolledback"
)

// Question is what a user asks, with the rules that answer it.
type Question struct {
	Text  string
	Rules []*rule.Rule
}

// Questions has every rule once.
var Questions = []Question{
	{"Was data lost, doubled or out of date?", []*rule.Rule{
		writerolledback.Rule,
		writeappliedtwice.Rule,
		staleread.Rule,
		writeconcerntimeout.Rule,
		destructivewrite.Rule,
		duplicatekey.Rule,
		lostreply.Rule,
	}},
	{"Why could clients not work?", []*rule.Rule{
		noprimary.Rule,
		serverfailure.Rule,
		stuckrecovering.Rule,
		connectfailure.Rule,
		loginfailure.Rule,
		cursorlost.Rule,
		retrystorm.Rule,
		errorburst.Rule,
	}},
	{"Is the network to blame, or a client's reading?", []*rule.Rule{
		networkloss.Rule,
		deadconnection.Rule,
		slowreader.Rule,
	}},
	{"Why is it slow?", []*rule.Rule{
		blockingtransaction.Rule,
		writeconflict.Rule,
		poolsaturation.Rule,
		collectionscan.Rule,
		wastefulquery.Rule,
		latencyspike.Rule,
	}},
	{"Do clients waste connections or cursors?", []*rule.Rule{
		reconnectchurn.Rule,
		redundantscram.Rule,
		connectionleak.Rule,
		cursorleak.Rule,
		orphanedreply.Rule,
	}},
	{"Do messages and change events arrive?", []*rule.Rule{
		orphanedanswer.Rule,
		changestreamrestart.Rule,
		changestreamstalled.Rule,
		changeeventinvalid.Rule,
	}},
	{"Did indexes and TTLs survive?", []*rule.Rule{
		indexlost.Rule,
		ttlnotexpiring.Rule,
		indexoptiontype.Rule,
	}},
}

// All is every rule, in the order in which reports list them.
var All = func() (all []*rule.Rule) {
	for _, q := range Questions {
		all = append(all, q.Rules...)
	}
	return all
}()
