package servertest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"
)

// Certificates holds the paths of a new authority, and of a certificate for 127.0.0.1 that serves either end.
type Certificates struct {
	CA, Cert, Key string
}

// NewCertificates makes them.
func NewCertificates(t testing.TB) Certificates {
	t.Helper()
	must := func(data []byte, err error) []byte {
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	newKey := func() ed25519.PrivateKey {
		return ed25519.NewKeyFromSeed([]byte(rand.Text() + rand.Text())[:ed25519.SeedSize])
	}
	write := func(kind string, der []byte) string {
		return WriteFile(t, "file.pem", pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	from, until := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "crashfeed"}, NotBefore: from, NotAfter: until, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	authorityKey, key := newKey(), newKey()
	return Certificates{
		CA:   write("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, authority, authority, authorityKey.Public(), authorityKey))),
		Cert: write("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, leaf, authority, key.Public(), authorityKey))),
		Key:  write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
	}
}
