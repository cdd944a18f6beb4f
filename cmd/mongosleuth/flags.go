package main

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/memory"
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
