package recording

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/capture/record"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// redactingSource decodes an interface's packets in memory, and records only their messages.
type redactingSource struct {
	*interfaceSource
	reader *decode.Reader
	live   *decode.Live
}

func (j *Job) redacting(packets *interfaceSource) (source, error) {
	reader, live, err := decode.OpenLive(decode.Options{KeyLog: j.KeyLog, Ports: j.Ports, KeepRaw: true})
	if err != nil {
		packets.close()
		return nil, err
	}
	return &redactingSource{packets, reader, live}, nil
}

func (s *redactingSource) record(ctx context.Context, w *capture.Writer) error {
	defer w.Close()
	packets := capture.NewWriter(io.Discard)
	packets.Tee(s.live)
	// The decoder outlasts the sniffer, so that it takes the last packets.
	decoding, stop := context.WithCancel(context.WithoutCancel(ctx))
	sniffing, abandon := context.WithCancel(ctx)
	decoded := make(chan error)
	go func() {
		err := cmp.Or(s.write(decoding, w), s.reader.Close())
		abandon()
		decoded <- err
	}()
	err := s.interfaceSource.record(sniffing, packets)
	stop()
	return cmp.Or(err, <-decoded)
}

func (s *redactingSource) write(ctx context.Context, w *capture.Writer) error {
	recording, dropped := record.NewEvents(w), int64(0)
	return s.reader.Each(ctx, func(events []wire.Event) error {
		for _, event := range events {
			recording.Write(event)
		}
		if now := s.sniffer.Dropped(); now != dropped {
			dropped = now
			w.WriteDrops(time.Now(), dropped)
		}
		w.Flush()
		return nil
	})
}

func (s *redactingSource) remarks(written capture.WriterStats) []string {
	if n := s.reader.Summary().Encrypted; n > 0 {
		return []string{fmt.Sprintf("TLS hid the messages of %d connections, so only their times and sizes are recorded: give --keylog, or record as a proxy", n)}
	}
	return s.interfaceSource.remarks(written)
}

func (s *redactingSource) close() {
	_ = s.reader.Close()
	s.interfaceSource.close()
}
