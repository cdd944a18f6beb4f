package recording

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/capture/proxy"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/watch"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/plain"
)

// source is an interface or a proxy, ready to record.
type source interface {
	// greeting tells the user that the recording begins.
	greeting() string
	// record writes to w until ctx ends. Then it closes w,
	// whose stats have any error in writing.
	record(ctx context.Context, w *capture.Writer) error
	// drops counts what never reached the writer. It may be called at any time.
	drops() watch.Drops
	// remarks are the warnings, beside drops, that the end of the recording calls for.
	remarks(written capture.WriterStats) []string
	close()
}

func (j *Job) open() (source, error) {
	if j.Interface != "" {
		return j.openInterface()
	}
	return j.openProxy()
}

func (j *Job) openProxy() (*proxySource, error) {
	j.Proxy.Log = j.Inform
	p, err := proxy.Listen(j.Proxy)
	if err != nil {
		return nil, err
	}
	return &proxySource{p}, nil
}

func (j *Job) openInterface() (source, error) {
	if len(j.Ports) == 0 {
		j.Ports = []uint16{27017, 27018, 27019}
	}
	sniffer, err := capture.Sniff(j.Interface, j.Ports)
	switch {
	case errors.Is(err, fs.ErrPermission):
		program, _ := os.Executable()
		return nil, fmt.Errorf(`capturing on %s needs the capability CAP_NET_RAW. Do one of these:
  run the command with sudo
  sudo setcap cap_net_raw+ep %s
  in a container, run as root with --cap-add NET_RAW (Kubernetes: securityContext.capabilities.add)
  record without privileges as a proxy: --listen ADDR --upstream URI`, j.Interface, plain.Shell(program))
	case errors.Is(err, errors.ErrUnsupported):
		return nil, errors.New("-i works on Linux only: record as a proxy with --listen ADDR --upstream URI, or use tcpdump")
	case err != nil:
		return nil, err
	}
	ports := strings.ReplaceAll(strings.Trim(fmt.Sprint(j.Ports), "[]"), " ", ",")
	packets := &interfaceSource{sniffer, fmt.Sprintf("%s, port %s", j.Interface, ports)}
	if j.Capture.Redact != wire.NotRedacted {
		return j.redacting(packets)
	}
	return packets, nil
}

type interfaceSource struct {
	sniffer *capture.Sniffer
	name    string
}

func (s *interfaceSource) greeting() string { return "capturing on " + s.name + "; Ctrl-C stops" }

func (s *interfaceSource) record(ctx context.Context, w *capture.Writer) error {
	defer w.Close()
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

type proxySource struct{ proxy *proxy.Proxy }

func (s *proxySource) greeting() string {
	return "connect clients to " + s.proxy.URI() + " with their usual credentials; Ctrl-C stops"
}

func (s *proxySource) record(ctx context.Context, w *capture.Writer) error {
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
