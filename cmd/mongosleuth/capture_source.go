package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/capture/proxy"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/watch"
	"github.com/mongosleuth/mongosleuth/internal/plain"
)

// sourceFlags say where capture gets its traffic.
type sourceFlags struct {
	device            string
	ports             []uint16
	proxy             proxy.Options
	certFile, keyFile string
}

func (f *sourceFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.device, "interface", "i", "", "capture on this network `INTERFACE`, or on any")
	flags.Func("port", "with -i, capture this `PORT` (repeatable; default 27017,27018,27019)", portList(&f.ports))
	flags.StringVar(&f.proxy.Listen, "listen", "", "be a proxy on `ADDR`: HOST:PORT, or a PORT on loopback")
	flags.StringVar(&f.proxy.Upstream, "upstream", "", "`URI` of the deployment behind the proxy, with its TLS options")
	flags.StringVar(&f.certFile, "tls-cert", "", "speak TLS to the proxy's clients, with the certificate in this PEM `FILE`")
	flags.StringVar(&f.keyFile, "tls-key", "", "PEM `FILE` with that certificate's key (default: the same file)")
	flags.StringVar(&f.proxy.Advertise, "advertise", "", "`HOST` by which clients reach the proxy, if not that of --listen")
	declare(cmd, reads, "upstream", "tls-cert", "tls-key")
}

func (f *sourceFlags) check(cmd *cobra.Command) error {
	sniffs, proxies := f.device != "", f.proxy.Listen != ""
	switch {
	case sniffs && proxies:
		return errors.New("-i and --listen are two ways to capture: choose one")
	case !sniffs && !proxies:
		return fmt.Errorf("say what to capture: -i INTERFACE, or --listen ADDR --upstream URI (see %s --help)", cmd.CommandPath())
	}
	return cmp.Or(
		needs(cmd, sniffs, "-i", "port"),
		needs(cmd, proxies, "--listen", "upstream", "tls-cert", "advertise"),
		needs(cmd, f.proxy.Upstream != "", "--upstream", "listen"),
		needs(cmd, f.certFile != "", "--tls-cert", "tls-key"),
	)
}

// trafficSource is an interface or a proxy, ready to record.
type trafficSource interface {
	// record announces itself and writes to w until ctx ends. Then it closes w,
	// whose stats have any error in writing.
	record(ctx context.Context, w *capture.Writer) error
	// drops counts what never reached the writer. It may be called at any time.
	drops() watch.Drops
	// remarks are the warnings, beside drops, that the end of the recording calls for.
	remarks(written capture.WriterStats) []string
	close()
}

func (f *sourceFlags) open(cmd *cobra.Command) (trafficSource, error) {
	if f.device != "" {
		return f.openInterface(cmd)
	}
	if f.certFile != "" {
		certificate, err := tls.LoadX509KeyPair(f.certFile, cmp.Or(f.keyFile, f.certFile))
		if err != nil {
			return nil, fmt.Errorf("cannot load --tls-cert %s and its key: %w", f.certFile, err)
		}
		f.proxy.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	f.proxy.Log = func(message string) { inform(cmd, message) }
	p, err := proxy.Listen(f.proxy)
	if err != nil {
		return nil, err
	}
	return &proxySource{cmd, p}, nil
}

func (f *sourceFlags) openInterface(cmd *cobra.Command) (trafficSource, error) {
	if len(f.ports) == 0 {
		f.ports = []uint16{27017, 27018, 27019}
	}
	sniffer, err := capture.Sniff(f.device, f.ports)
	switch {
	case errors.Is(err, fs.ErrPermission):
		program, _ := os.Executable()
		return nil, fmt.Errorf(`capturing on %s needs the capability CAP_NET_RAW. Do one of these:
  run the command with sudo
  sudo setcap cap_net_raw+ep %s
  in a container, run as root with --cap-add NET_RAW (Kubernetes: securityContext.capabilities.add)
  record without privileges as a proxy: --listen ADDR --upstream URI`, f.device, plain.Shell(program))
	case errors.Is(err, errors.ErrUnsupported):
		return nil, errors.New("-i works on Linux only: record as a proxy with --listen ADDR --upstream URI, or use tcpdump")
	case err != nil:
		return nil, err
	}
	ports := strings.ReplaceAll(strings.Trim(fmt.Sprint(f.ports), "[]"), " ", ",")
	return &interfaceSource{cmd, sniffer, fmt.Sprintf("%s, port %s", f.device, ports)}, nil
}

type interfaceSource struct {
	cmd     *cobra.Command
	sniffer *capture.Sniffer
	name    string
}

func (s *interfaceSource) record(ctx context.Context, w *capture.Writer) error {
	defer w.Close()
	inform(s.cmd, "capturing on "+s.name+"; Ctrl-C stops")
	return s.sniffer.Record(ctx, w)
}

func (s *interfaceSource) drops() watch.Drops { return watch.Drops{Kernel: s.sniffer.Dropped()} }

func (s *interfaceSource) remarks(written capture.WriterStats) []string {
	if written.Packets+written.Lost > 0 {
		return nil
	}
	return []string{"no packet passed " + s.name + ": check that the server is on that port, and that its traffic passes this way"}
}

func (s *interfaceSource) close() { s.sniffer.Close() }

type proxySource struct {
	cmd   *cobra.Command
	proxy *proxy.Proxy
}

func (s *proxySource) record(ctx context.Context, w *capture.Writer) error {
	inform(s.cmd, "connect clients to "+s.proxy.URI()+" with their usual credentials; Ctrl-C stops")
	if err := s.proxy.Serve(ctx, w); err != nil && w.Stats().Err == nil {
		return fmt.Errorf("the recording is incomplete: %w", err)
	}
	return nil
}

func (s *proxySource) drops() watch.Drops { return watch.Drops{Backlog: s.proxy.Stats().Dropped} }

func (s *proxySource) remarks(capture.WriterStats) (remarks []string) {
	stats := s.proxy.Stats()
	if stats.Malformed > 0 {
		remarks = append(remarks, fmt.Sprintf("%d malformed messages were passed on but not recorded, since they could not be blanked", stats.Malformed))
	}
	if stats.Failed > 0 {
		remarks = append(remarks, fmt.Sprintf("%d connections could not be relayed", stats.Failed))
	} else if stats.Connections == 0 {
		remarks = append(remarks, "no client connected to the proxy")
	}
	return remarks
}

func (s *proxySource) close() { s.proxy.Close() }
