package tlsread

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// Package decode tests whole handshakes against crypto/tls. These tests cover
// what crypto/tls cannot be made to send.

var (
	testRandom = bytes.Repeat([]byte{7}, 32)
	testSecret = bytes.Repeat([]byte{9}, 32)
	testKeyLog = fmt.Sprintf("CLIENT_TRAFFIC_SECRET_0 %x %x\nSERVER_TRAFFIC_SECRET_0 %[1]x %[2]x\nCLIENT_RANDOM %[1]x %[2]x\n",
		testRandom, testSecret)
)

type collector struct{ strings.Builder }

func (c *collector) Plain(_ Side, data []byte) { c.Write(data) }
func (c *collector) Lost(Side)                 { c.WriteByte('?') }

func frame(kind byte, body []byte) []byte {
	return append(binary.BigEndian.AppendUint16([]byte{kind, 3, 3}, uint16(len(body))), body...)
}

func helloRecord(kind byte, rest ...byte) []byte {
	body := slices.Concat([]byte{3, 3}, testRandom, []byte{0}, rest)
	return frame(handshakeRecord, append([]byte{kind, 0, 0, byte(len(body))}, body...))
}

func serverHello13(suite uint16) []byte {
	return helloRecord(serverHello, byte(suite>>8), byte(suite), 0, 0, 6, 0, extensionVersions, 0, 2, 3, 4)
}

func seal(key *recordKey, seq byte, content string) []byte {
	nonce := bytes.Clone(key.iv)
	nonce[nonceSize-1] ^= seq
	header := frame(applicationData, make([]byte, len(content)+key.aead.Overhead()))[:headerSize]
	return key.aead.Seal(bytes.Clone(header), nonce, []byte(content), header)
}

func startSession(sink Sink) *Session {
	var keys Keys
	keys.Add([]byte(testKeyLog))
	s := NewSession(&keys, sink)
	s.Write(Client, helloRecord(clientHello, 0, 0, 0))
	return s
}

func TestKeyUpdatePaddingAndGap(t *testing.T) {
	for _, id := range []uint16{tls.TLS_AES_128_GCM_SHA256, tls.TLS_CHACHA20_POLY1305_SHA256} {
		var got collector
		s := startSession(&got)
		s.Write(Server, serverHello13(id))
		first := suites[id].key13(testSecret)
		second := first.updated()
		const keyUpdate = "\x18\x00\x00\x01\x00\x16"
		s.Write(Client, slices.Concat(seal(first, 0, "a\x00\x17\x00\x00"), seal(first, 1, keyUpdate), seal(second, 0, "b\x17")))
		s.Skip(Client, len(seal(second, 1, keyUpdate))+len(seal(second.updated(), 0, "c\x17")))
		s.Write(Client, seal(second.updated(), 1, "d\x17"))
		if got.String() != "a\x00b?d" || s.Close() != nil {
			t.Errorf("%s: %q, %v", tls.CipherSuiteName(id), got.String(), s.Err())
		}
	}
}

// The expected value is OpenSSL's:
//
//	openssl kdf -keylen 32 -kdfopt digest:SHA256 -kdfopt mode:EXPAND_ONLY -kdfopt hexkey:0909...09 \
//	  -kdfopt 'prefix:tls13 ' -kdfopt 'label:traffic upd' TLS13-KDF
func TestUpdatedSecret(t *testing.T) {
	if got := hex.EncodeToString(chacha20.key13(testSecret).updated().secret); got != "5a61c6f8d21e95851a1edbc9290a7bb1661484bc1da5c8b402e4dea90c5c845e" {
		t.Error(got)
	}
}

func TestMasterSecretBySessionID(t *testing.T) {
	master := bytes.Repeat([]byte{5}, 48)
	var keys Keys
	keys.Add(fmt.Appendf(nil, "RSA Session-ID:%X Master-Key:%X\n", "id", master))
	h := handshake{hellos: [2]hello{{random: testRandom}, {random: testRandom, sessionID: []byte("id"), suite: tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256}}}
	if got, err := h.deriveKeys(&keys); err != nil || !bytes.Equal(got[Server].iv, aes128GCM.keys12(master, testRandom, testRandom)[Server].iv) {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestSearchForMasterSecretsIsBounded(t *testing.T) {
	const size = 5000
	var m masters
	for i := range size {
		m.add(binary.BigEndian.AppendUint16(nil, uint16(i)))
	}
	tries := 0
	for i := range size {
		// Every other session is another client's.
		m.search(func([]byte) bool { tries++; return false })
		if m.search(func(master []byte) bool { tries++; return int(binary.BigEndian.Uint16(master)) == i }) == nil {
			t.Fatalf("secret %d is not found", i)
		}
	}
	if tries > 300*size {
		t.Errorf("%d tries", tries)
	}
}

func FuzzRecords(f *testing.F) {
	sealed := seal(aes128GCM.key13(testSecret), 0, "data\x17")
	f.Add(slices.Concat(serverHello13(tls.TLS_AES_128_GCM_SHA256), sealed), sealed, uint8(9), uint16(0))
	f.Add(slices.Concat(helloRecord(serverHello, 0xc0, 0x2f, 0), frame(changeCipherSpec, []byte{1})), frame(applicationData, nil), uint8(0), uint16(40))
	f.Fuzz(func(t *testing.T, fromServer, fromClient []byte, step uint8, gap uint16) {
		var got collector
		s := startSession(&got)
		for part := range slices.Chunk(fromServer, int(step)+1) {
			s.Write(Server, part)
		}
		s.Write(Client, fromClient[:len(fromClient)/2])
		if gap > 0 {
			s.Skip(Client, int(gap))
		}
		s.Write(Client, fromClient[len(fromClient)/2:])
		_ = s.Close()
		if plain := strings.Trim(got.String(), "?"); strings.Trim(plain, "dat?") != "" {
			t.Fatalf("opened %q, which was never sealed", plain)
		}
	})
}

func FuzzKeyLog(f *testing.F) {
	f.Add([]byte(testKeyLog))
	f.Add(fmt.Appendf(nil, "RSA Session-ID:%x Master-Key:%x", testRandom, make([]byte, 48)))
	f.Add([]byte("\xff\xfe#\x00\r\x00"))
	f.Fuzz(func(t *testing.T, text []byte) {
		var keys Keys
		if valid, _ := keys.Add(text); len(keys.sessions) > valid {
			t.Fatalf("%d sessions from %d lines", len(keys.sessions), valid)
		}
	})
}
