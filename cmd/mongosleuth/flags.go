package main

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/memory"
	"github.com/mongosleuth/mongosleuth/selection"
)

// needs refuses flags that would do nothing, because what they depend on was not given.
func needs(cmd *cobra.Command, given bool, needed string, flags ...string) error {
	for _, name := range flags {
		if !given && cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s needs %s", name, needed)
		}
	}
	return nil
}

// memoryFlag is --max-memory.
type memoryFlag struct{ size byteSize }

func (f *memoryFlag) register(cmd *cobra.Command, standard byteSize, usage string) {
	f.size = standard
	cmd.Flags().Var(&f.size, "max-memory", usage+"; 0 is no limit. A container's limit lowers the default")
}

// replayMemoryUsage explains --max-memory wherever the bundled server replays.
const replayMemoryUsage = "when the bundled server holds this much, replay forgets unused documents, and stops if that makes no room"

// apply returns the bundled server's limit, and limits the process to match.
func (f *memoryFlag) apply(cmd *cobra.Command) int64 {
	return memory.Limit(int64(f.size), cmd.Flags().Changed("max-memory"))
}

// certificateFlags are --tls-cert and --tls-key.
type certificateFlags struct{ certFile, keyFile string }

func (f *certificateFlags) register(cmd *cobra.Command, usage string) {
	cmd.Flags().StringVar(&f.certFile, "tls-cert", "", usage)
	cmd.Flags().StringVar(&f.keyFile, "tls-key", "", "PEM key `FILE`, if the key is not in the --tls-cert file")
	declare(cmd, reads, "tls-cert", "tls-key")
}

// config returns nil without --tls-cert.
func (f *certificateFlags) config(cmd *cobra.Command) (*tls.Config, error) {
	if f.certFile == "" {
		return nil, needs(cmd, false, "--tls-cert", "tls-key")
	}
	certificate, err := tls.LoadX509KeyPair(f.certFile, cmp.Or(f.keyFile, f.certFile))
	if err != nil {
		return nil, fmt.Errorf("cannot load --tls-cert %s and its key: %w", f.certFile, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}}, nil
}

// byteSize is a flag value such as 500MB or 2GiB.
type byteSize int64

func (s *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 {
		return fmt.Errorf("%q is no size such as 500MB or 2GiB", text)
	}
	*s = byteSize(n)
	return nil
}

func (s *byteSize) String() string {
	if *s == 0 {
		return "0"
	}
	return humanize.Bytes(uint64(*s))
}

func (s *byteSize) Type() string { return "SIZE" }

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
