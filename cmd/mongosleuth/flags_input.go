package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/selection"
)

// inputFlags are shared by every command that reads captures.
type inputFlags struct {
	keyLog    string
	selection selection.Selection
}

func (in *inputFlags) register(cmd *cobra.Command) {
	flags, chosen := cmd.Flags(), &in.selection
	flags.StringVar(&in.keyLog, "keylog", "", "decrypt TLS with the secrets in `FILE` (SSLKEYLOGFILE format)")
	declare(cmd, reads, "keylog")
	flags.Var(&chosen.Since, "since", "only from this time: 2026-08-14T09:00:00Z, 09:00:30 (UTC), or 90s into the capture")
	flags.Var(&chosen.Until, "until", "only before this time")
	flags.StringSliceVar(&chosen.Namespaces, "ns", nil, "only this `NAMESPACE`: db, db.collection or db.prefix*")
	flags.Func("client", "only this `CLIENT`: an address, CIDR range or application name (repeatable)", func(text string) error {
		chosen.Clients = append(chosen.Clients, selection.ParseClient(text))
		return nil
	})
	flags.Func("port", "only servers on this `PORT` (repeatable)", portList(&chosen.Ports))
}

func (in *inputFlags) options(cmd *cobra.Command) mongosleuth.Input {
	user := console(cmd)
	return mongosleuth.Input{Stdin: cmd.InOrStdin(), KeyLog: in.keyLog, Selection: &in.selection, Progress: user.Progress(), Warn: user.Warn}
}

// portList parses a flag's comma-separated ports into ports.
func portList(ports *[]uint16) func(string) error {
	return func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			port, err := strconv.ParseUint(text, 10, 16)
			if err != nil || port == 0 {
				return fmt.Errorf("%q is no port from 1 to 65535", text)
			}
			*ports = append(*ports, uint16(port))
		}
		return nil
	}
}

// needsFiles is the argument check of a command that takes FILE...
func needsFiles(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("name a capture: a file, a directory, or - for standard input (see %s --help)", cmd.CommandPath())
	}
	return nil
}
