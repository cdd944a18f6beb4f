package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/server"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

// rehearsalMembers is the size of the set on which faults are staged by default.
const rehearsalMembers = 3

// rehearsalHelp ends the help of a command that has [rehearsalFlags].
const rehearsalHelp = `An EVENT is lost-reply, step-down, crash, rollback, lag, full-restart or
full-restart-without-indexes. Settings may follow, as in crash:at=100,every=5s,for=2s:
  at=     when it first comes: a number of writes, a time, or a range of either
  every=  how soon it comes again, in the same units
  for=    how long it lasts
By default it comes once, at one of the writes 5 to 10, and lasts a second.`

// rehearsalFlags size the bundled replica set, and plan its faults.
type rehearsalFlags struct {
	members int
	events  []string
	seed    uint64
}

func (f *rehearsalFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.IntVar(&f.members, "members", 1, fmt.Sprintf("run a replica set of `N` members, up to %d; with --rehearse the default is %d", server.MaxMembers, rehearsalMembers))
	flags.StringArrayVar(&f.events, "rehearse", nil, "stage the fault `EVENT`; may be given several times")
	flags.Uint64Var(&f.seed, "seed", 1, "`NUMBER` that picks the moments and the members of --rehearse")
}

func (f *rehearsalFlags) apply(cmd *cobra.Command, options *server.Options, listen *server.ListenOptions) error {
	if options.Members, listen.Seed = f.members, f.seed; len(f.events) > 0 && !cmd.Flags().Changed("members") {
		options.Members = rehearsalMembers
	}
	if f.members < 1 || f.members > server.MaxMembers {
		return fmt.Errorf("--members must be from 1 to %d", server.MaxMembers)
	}
	for _, event := range f.events {
		plan, err := rehearsal.Parse(event)
		if err != nil {
			return fmt.Errorf("--rehearse: %w", err)
		}
		if least := plan.Kind.Members(); options.Members < least {
			return fmt.Errorf("--rehearse %s needs --members %d or more", plan.Kind, least)
		}
		listen.Rehearse = append(listen.Rehearse, plan)
	}
	return needs(cmd, len(f.events) > 0, "--rehearse", "seed")
}
