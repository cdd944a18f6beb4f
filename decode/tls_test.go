package decode

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

// tlsLab runs crypto/tls against itself, and captures what it sends.
type tlsLab struct {
	mu             sync.Mutex
	trace          packettest.Trace
	keyLog         bytes.Buffer
	client, server *tls.Config
	// opening is captured before the handshake, and never sent.
	opening []byte
}

type tappedConn struct {
	net.Conn
	lab *tlsLab
	end *packettest.End
}

func (c tappedConn) Write(data []byte) (int, error) {
	c.lab.mu.Lock()
	c.end.Send(bytes.Clone(data))
	c.lab.mu.Unlock()
	return c.Conn.Write(data)
}

func newTLSLab(t testing.TB, version uint16, suites ...uint16) *tlsLab {
	public, private, _ := ed25519.GenerateKey(nil)
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}, &x509.Certificate{}, public, private)
	if err != nil {
		t.Fatal(err)
	}
	lab := &tlsLab{trace: packettest.Trace{Step: time.Millisecond, MSS: 1400}}
	lab.server = &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		CipherSuites: suites, DynamicRecordSizingDisabled: true,
	}
	lab.client = &tls.Config{
		InsecureSkipVerify: true, ServerName: "db", MaxVersion: version, CipherSuites: suites,
		KeyLogWriter: &lab.keyLog, ClientSessionCache: tls.NewLRUClientSessionCache(1),
	}
	return lab
}

// converse sends a find, an insert of many records and a count, and hangs up.
func (lab *tlsLab) converse(t testing.TB, address string) tls.ConnectionState {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	c, s := lab.trace.Connect(clientAddr, address)
	if lab.opening != nil {
		c.Send(lab.opening)
	}
	var served sync.WaitGroup
	served.Go(func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			secure := tls.Server(tappedConn{conn, lab, s}, lab.server)
			for request, err := wire.Read(secure); err == nil; request, err = wire.Read(secure) {
				_, _ = secure.Write(answer(wire.ParseHeader(request).ID))
			}
		}
	})
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	secure := tls.Client(tappedConn{conn, lab, c}, lab.client)
	for _, request := range [][]byte{ask(1, "find"), ask(2, "insert", "padding", make([]byte, 50_000)), ask(3, "count")} {
		_, _ = secure.Write(request)
		if _, err := wire.Read(secure); err != nil {
			t.Error(err)
		}
	}
	secure.Close()
	served.Wait()
	c.Close()
	s.Close()
	return secure.ConnectionState()
}

const conversed = "find:answered insert:answered count:answered"

func (lab *tlsLab) read(t *testing.T, keyLog []byte, ports ...uint16) result {
	t.Helper()
	options := Options{Stdin: bytes.NewReader(packettest.Pcap(lab.trace.Packets)), Ports: ports}
	if keyLog != nil {
		options.KeyLog = packettest.File(t, "keys", keyLog)
	}
	return read(t, options, "-")
}

func TestTLS(t *testing.T) {
	retry := newTLSLab(t, tls.VersionTLS13)
	retry.server.CurvePreferences = []tls.CurveID{tls.CurveP384}
	mutual := newTLSLab(t, tls.VersionTLS13)
	mutual.server.ClientAuth, mutual.client.Certificates = tls.RequireAnyClientCert, mutual.server.Certificates
	tiny := newTLSLab(t, tls.VersionTLS13)
	tiny.trace.MSS = 3
	for name, lab := range map[string]*tlsLab{
		"1.2 AES-128":            newTLSLab(t, tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
		"1.2 AES-256":            newTLSLab(t, tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
		"1.2 ChaCha20":           newTLSLab(t, tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
		"1.3 HelloRetryRequest":  retry,
		"1.3 client certificate": mutual,
		"1.3 in tiny packets":    tiny,
	} {
		t.Run(name, func(t *testing.T) {
			first, second := lab.converse(t, oddAddr), lab.converse(t, oddAddr)
			if !second.DidResume || first.HelloRetryRequest != (lab == retry) {
				t.Fatalf("the handshakes are not the ones meant: %+v", second)
			}
			if got := lab.read(t, lab.keyLog.Bytes()); got.exchanges() != conversed+" "+conversed || got.codes() != "" {
				t.Errorf("%s %v", got.exchanges(), got.Warnings)
			}
		})
	}
}

func TestJavaKeyLog(t *testing.T) {
	line := func(id, master []byte) string {
		return fmt.Sprintf("# 2026-03-01 12:00:00.000Z Protocol: TLSv1.2\r\nRSA Session-ID:%X Master-Key:%X\r\n", id, master)
	}
	random := func(size int) []byte {
		data := make([]byte, size)
		_, _ = rand.Read(data)
		return data
	}
	var others string
	for range 300 {
		others += line(random(32), random(48))
	}
	// crypto/tls grants a ticket and no id, as mongod does, so the id is Java's own.
	lab := newTLSLab(t, tls.VersionTLS12)
	lab.converse(t, oddAddr)
	master, err := hex.DecodeString(strings.Fields(lab.keyLog.String())[2])
	if resumed := lab.converse(t, oddAddr); err != nil || !resumed.DidResume {
		t.Fatal(err, resumed)
	}
	for _, id := range [][]byte{random(32), nil} {
		if got := lab.read(t, []byte(others+line(id, master)+others)); got.exchanges() != conversed+" "+conversed || got.codes() != "" {
			t.Errorf("id %x: %s %v", id, got.exchanges(), got.Warnings)
		}
	}
	if got := lab.read(t, []byte(others)); got.codes() != "encrypted" || !strings.Contains(got.Warnings[0].Message, "has no secrets for them") {
		t.Errorf("other sessions' secrets: %s %v", got.exchanges(), got.Warnings)
	}
}

func TestTLSSurvivesAnyLostPacket(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		lab := newTLSLab(t, version)
		lab.trace.MSS = 9000
		lab.converse(t, serverAddr)
		whole := lab.trace.Packets
		for i, p := range whole {
			lab.trace.Packets = slices.Delete(slices.Clone(whole), i, i+1)
			got := lab.read(t, lab.keyLog.Bytes())
			endings := got.endings()
			readable := endings[wire.Answered] >= 2 || got.warns("encrypted") && i < 5 // one of the hellos
			if !readable || endings[wire.Lost]+endings[wire.Unrequested] > 0 || got.warns("malformed-message") ||
				got.warns("packet-loss") != (len(p.Payload) > 0) && i > 4 {
				t.Errorf("version %x without packet %d: %s %v", version, i, got.exchanges(), got.Warnings)
			}
		}
	}
}

func TestKeyLogAsSaved(t *testing.T) {
	lab := newTLSLab(t, tls.VersionTLS13)
	lab.converse(t, serverAddr)
	text := lab.keyLog.String()
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+text)))
	for name, saved := range map[string]string{
		"CRLF and BOM":      "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":            string(wide),
		"comments and junk": "# secrets\n\nRSA 00 11\n  " + strings.ReplaceAll(text, " ", " \t") + "CLIENT_RANDOM 12",
		"no last newline":   strings.ToUpper(strings.TrimSpace(text)),
	} {
		if got := lab.read(t, []byte(saved)); got.exchanges() != conversed {
			t.Errorf("%s: %v", name, got.Warnings)
		}
	}
	pem := packettest.File(t, "server.pem", []byte("-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n"))
	if _, err := Open(t.Context(), []string{"-"}, Options{KeyLog: pem}); err == nil || !strings.Contains(err.Error(), "not a TLS key log") {
		t.Errorf("a private key as the key log: %v", err)
	}
}

func TestKeyLogThatGrows(t *testing.T) {
	lab := newTLSLab(t, tls.VersionTLS13)
	lab.converse(t, serverAddr)
	keys := lab.keyLog.Bytes()
	path := packettest.File(t, "keys", slices.Concat([]byte("RSA\n#"), padding, padding, []byte("\n"), keys[:len(keys)-30]))
	stdin, feed := io.Pipe()
	r, err := Open(t.Context(), []string{"-"}, Options{Stdin: stdin, KeyLog: path})
	if err != nil {
		t.Fatal(err)
	}
	appendFile(t, path, keys[len(keys)-30:])
	go func() {
		_, _ = feed.Write(packettest.Pcap(lab.trace.Packets))
		feed.Close()
	}()
	if got := readRest(t, r); got.exchanges() != conversed {
		t.Error(got.Warnings)
	}
}

func appendFile(t *testing.T, path string, data []byte) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := file.Write(data); err != nil {
		t.Fatal(err)
	}
}

// pcapng embeds the key log, as editcap --inject-secrets does.
func (lab *tlsLab) pcapng(t testing.TB) []byte {
	var file bytes.Buffer
	w, err := pcapgo.NewNgWriter(&file, layers.LinkTypeRaw)
	if err != nil || w.WriteDecryptionSecretsBlock(pcapgo.DSB_SECRETS_TYPE_TLS, lab.keyLog.Bytes()) != nil {
		t.Fatal("cannot write the secrets")
	}
	for _, p := range lab.trace.Packets {
		data := p.IP()
		_ = w.WritePacket(gopacket.CaptureInfo{Timestamp: p.Time, CaptureLength: len(data), Length: len(data)}, data)
	}
	_ = w.Flush()
	return file.Bytes()
}

func TestSecretsEmbeddedInPcapng(t *testing.T) {
	lab := newTLSLab(t, tls.VersionTLS12)
	lab.converse(t, serverAddr)
	if got := read(t, Options{}, packettest.File(t, "tls.pcapng", lab.pcapng(t))); got.exchanges() != conversed {
		t.Error(got.Warnings)
	}
}

func TestTLSThatCannotBeOpened(t *testing.T) {
	recorded := func(address string, version uint16, suites ...uint16) *tlsLab {
		lab := newTLSLab(t, version, suites...)
		lab.converse(t, address)
		return lab
	}
	plain, other := recorded(serverAddr, tls.VersionTLS13), recorded(oddAddr, tls.VersionTLS13)
	cbc := recorded(serverAddr, tls.VersionTLS12, tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA)
	joined := recorded(serverAddr, tls.VersionTLS13)
	joined.trace.Packets = joined.trace.Packets[12:]
	web := newTLSLab(t, tls.VersionTLS13)
	web.client.NextProtos = []string{"h2"}
	web.converse(t, oddAddr)
	var wrong []byte
	for line := range bytes.Lines(plain.keyLog.Bytes()) {
		wrong = append(append(wrong, line[:len(line)-9]...), "00000000\n"...)
	}
	for want, tc := range map[string]struct {
		got       result
		encrypted int64
	}{
		"no key log was given":           {plain.read(t, nil), 1},
		"has no secrets for them":        {plain.read(t, other.keyLog.Bytes()), 1},
		"do not open them":               {plain.read(t, wrong), 1},
		"AES_128_CBC_SHA":                {cbc.read(t, cbc.keyLog.Bytes()), 1},
		"handshake is not in":            {joined.read(t, joined.keyLog.Bytes()), 1},
		"Port 31415 is only supposed":    {other.read(t, nil), 1},
		"closes and timing are known. F": {other.read(t, nil, 31415), 1},
		"pass --port 31415":              {web.read(t, nil), 0},
		"pass --port 443":                {recorded("10.0.0.2:443", tls.VersionTLS13).read(t, nil), 0},
	} {
		got := tc.got
		got.events = slices.DeleteFunc(got.events, func(e wire.Event) bool { return e.Kind == wire.Turned })
		if len(got.Warnings) != 1 || !strings.Contains(got.Warnings[0].Message, want) || got.Encrypted != tc.encrypted {
			t.Errorf("%d encrypted and %v, want %q", got.Encrypted, got.Warnings, want)
		} else if tc.encrypted > 0 && (len(got.events) != 3 || !got.events[0].Conn.Encrypted || got.events[1].Side != wire.Client) {
			t.Errorf("%s: events %+v", want, got.events)
		}
	}
}
