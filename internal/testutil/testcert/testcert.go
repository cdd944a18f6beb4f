// Package testcert makes a throwaway TLS certificate for tests.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// Cert is a self-signed certificate for localhost and 127.0.0.1.
type Cert struct {
	// CAFile holds the certificate, and KeyFile the certificate with its key, as mongod takes them.
	CAFile, KeyFile string
	// Server presents the certificate, and Client trusts it.
	Server, Client *tls.Config
}

// New returns a certificate whose files last as long as the test.
func New(t testing.TB) Cert {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "localhost"}, DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	check(err)

	dir, roots := t.TempDir(), x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	c := Cert{
		CAFile: filepath.Join(dir, "ca.pem"), KeyFile: filepath.Join(dir, "server.pem"),
		Server: &tls.Config{Certificates: []tls.Certificate{pair}}, Client: &tls.Config{RootCAs: roots},
	}
	check(os.WriteFile(c.CAFile, certPEM, 0o600))
	check(os.WriteFile(c.KeyFile, slices.Concat(certPEM, keyPEM), 0o600))
	return c
}
