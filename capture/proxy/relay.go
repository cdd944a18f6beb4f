package proxy

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/mongosleuth/mongosleuth/capture/record"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// lingerTimeout is how long a server may go on after its client has closed.
const lingerTimeout = time.Minute

// relay connects a client to m and passes messages until both sides are done.
func (p *Proxy) relay(accepted net.Conn, m *member) error {
	p.clients.Add(1)
	left := sync.OnceFunc(func() { p.clients.Add(-1) })
	defer left()
	defer accepted.Close()
	defer context.AfterFunc(p.serving, func() { _ = accepted.Close() })()
	client, err := p.secure(accepted)
	if client == nil {
		return err
	}
	server, err := p.dial(p.serving, m.name)
	if err != nil {
		return fmt.Errorf("cannot reach %s: %w", m.name, err)
	}
	defer server.Close()
	defer context.AfterFunc(p.serving, func() { _ = server.Close() })()

	recorded := p.recorder.Open(endpoint(client.RemoteAddr()), endpoint(server.RemoteAddr()))
	requestsDone := make(chan error)
	go func() {
		err := pass(client, server, wire.Client, recorded, func(request []byte) []byte { return request })
		recorded.Closing(wire.Client, errors.Is(err, syscall.ECONNRESET))
		left()
		// Closing only this half lets a reply that is on its way be recorded.
		_ = server.(interface{ CloseWrite() error }).CloseWrite()
		_ = server.SetReadDeadline(time.Now().Add(lingerTimeout))
		requestsDone <- protocolError("its", err)
	}()
	local := endpoint(client.LocalAddr()).Addr()
	err = pass(server, client, wire.Server, recorded, func(reply []byte) []byte { return p.rewriteReply(reply, m, local) })
	recorded.Close(wire.Server, errors.Is(err, syscall.ECONNRESET))
	_ = client.Close()
	_ = server.Close()
	return errors.Join(<-requestsDone, protocolError(m.name+"'s", err))
}

// secure completes the TLS handshake if clients are to speak TLS. It returns
// no connection and no error for a probe that only connects and leaves.
func (p *Proxy) secure(conn net.Conn) (net.Conn, error) {
	if p.options.TLS == nil {
		return conn, nil
	}
	ctx, cancel := context.WithTimeout(p.serving, connectTimeout)
	defer cancel()
	secured := tls.Server(conn, p.options.TLS)
	switch err := secured.HandshakeContext(ctx); {
	case errors.Is(err, io.EOF):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("TLS handshake failed (the client needs tls=true, and must trust the proxy's certificate): %w", err)
	}
	return secured, nil
}

// pass records and forwards one side's messages until reading fails. It records
// first, so that a reply never precedes its request in the capture. It reads on
// after a failed write: the other direction sees why, and ends the connection.
func pass(from io.Reader, to io.Writer, side wire.Side, recorded *record.Conn, rewrite func([]byte) []byte) error {
	in := bufio.NewReader(from)
	for {
		head, err := in.Peek(wire.HeaderSize)
		if err != nil {
			return err
		}
		if err := wire.ParseHeader(head).Check(); err != nil {
			if bytes.HasPrefix(head, []byte{0x16, 0x03}) {
				return notMongoDB{errors.New("traffic is TLS: give the proxy a certificate, or connect to it with tls=false")}
			}
			return notMongoDB{fmt.Errorf("traffic is not MongoDB's protocol: %w", err)}
		}
		message, err := wire.Read(in)
		if err != nil {
			return err
		}
		recorded.Message(side, message)
		_, _ = to.Write(rewrite(message))
	}
}

// notMongoDB is the error for bytes that are no wire message.
type notMongoDB struct{ error }

// protocolError is nil for the ordinary ends of a connection, which are the capture's to show.
func protocolError(whose string, err error) error {
	if !errors.As(err, new(notMongoDB)) {
		return nil
	}
	return fmt.Errorf("%s %w", whose, err)
}
