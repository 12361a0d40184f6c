package etcdcluster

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
	"testing"
	"time"
)

// A KeyPair is a certificate and its key, in memory and on disk.
type KeyPair struct {
	CertPEM, KeyPEM   []byte
	CertFile, KeyFile string
	TLS               tls.Certificate
}

// NewCA returns a new certificate authority.
func NewCA(t testing.TB) *KeyPair {
	t.Helper()
	return sign(t, nil, &x509.Certificate{
		Subject:  pkix.Name{CommonName: "etcd-ca"},
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true,
	})
}

// Pool returns a pool with this certificate alone.
func (ca *KeyPair) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.TLS.Leaf)
	return pool
}

// Issue signs a certificate for a client, or for a server at 127.0.0.1 and the given addresses.
func (ca *KeyPair) Issue(t testing.TB, ips ...string) *KeyPair {
	t.Helper()
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "test"},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
		// Peers check the source of a connection too, and on loopback that is 127.0.0.1.
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	for _, ip := range ips {
		template.IPAddresses = append(template.IPAddresses, net.ParseIP(ip))
	}
	return sign(t, ca, template)
}

func sign(t testing.TB, ca *KeyPair, template *x509.Certificate) *KeyPair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	issuer := tls.Certificate{Leaf: template, PrivateKey: key}
	if ca != nil {
		issuer = ca.TLS
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	must(t, err)
	keyDER, err := x509.MarshalECPrivateKey(key)
	must(t, err)

	dir := t.TempDir()
	p := &KeyPair{
		CertPEM:  pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		KeyPEM:   pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}),
		CertFile: filepath.Join(dir, "tls.crt"),
		KeyFile:  filepath.Join(dir, "tls.key"),
	}
	must(t, os.WriteFile(p.CertFile, p.CertPEM, 0o600))
	must(t, os.WriteFile(p.KeyFile, p.KeyPEM, 0o600))
	p.TLS, err = tls.X509KeyPair(p.CertPEM, p.KeyPEM)
	must(t, err)
	return p
}
