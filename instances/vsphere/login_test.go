package vsphere_test

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/vim25/soap"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/vsphere"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

func fixed(c vsphere.Credentials) func(context.Context) (vsphere.Credentials, error) {
	return func(context.Context) (vsphere.Credentials, error) { return c, nil }
}

var solutionUser = sync.OnceValue(func() vsphere.Credentials {
	key := ok(rsa.GenerateKey(rand.Reader, 2048))
	cert := ok(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key))
	return vsphere.Credentials{
		Username: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		Password: string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	}
})

func TestEachWayToLogInReadsZonesRenewsAndLogsOut(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	n := addVM(s, "worker")
	for name, test := range map[string]struct {
		creds              vsphere.Credentials
		attempts, sessions int
	}{
		"password":        {ok(s.Config().Credentials(t.Context())), 4, 2},
		"certificate":     {solutionUser(), 0, 2},
		"session manager": {s.SessionManagerCredentials(), 2, 1},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := s.Config()
			cfg.Credentials = fixed(test.creds)
			d := newDriver(t, cfg)
			before, _ := s.Logins()
			for range 2 {
				s.EndSessions()
				if in := ok(d.Find(t.Context(), queryFor(n)))[0]; in.Zone == "" {
					t.Fatalf("no zone: %s", in.Incomplete)
				}
			}
			if attempts, open := s.Logins(); attempts-before != test.attempts || open != test.sessions {
				t.Errorf("%d passwords were presented, and %d sessions are open", attempts-before, open)
			}
			must(t, d.Close(t.Context()))
			if _, open := s.Logins(); open != 0 {
				t.Errorf("Close left %d sessions", open)
			}
			if _, err := d.List(t.Context()); !errors.Is(err, instances.ErrClosed) {
				t.Errorf("after Close: got %v", err)
			}
		})
	}
}

func TestFailedRESTLoginLeaksNoSession(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	addVM(s, "worker")
	s.TagFaults().Fail(instancestest.Unavailable)
	d := newDriver(t, s.Config())
	for range 3 {
		ok(d.List(t.Context()))
	}
	must(t, d.Close(t.Context()))
	if attempts, open := s.Logins(); attempts != 1 || open != 0 {
		t.Errorf("%d logins, %d left open", attempts, open)
	}
}

func TestPasswordThatOnlyTheRESTAPIHasRejectedBacksOff(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	addVM(s, "worker")
	d := newDriver(t, s.Config())
	ok(d.Count(t.Context()))
	s.SetPasswords("changed", ok(s.Config().Credentials(t.Context())).Password)
	for range 3 {
		if in := ok(d.List(t.Context()))[0]; !strings.Contains(in.Incomplete, instances.ErrUnauthorized.Error()) {
			t.Errorf("got %+v", in)
		}
	}
	if attempts, _ := s.Logins(); attempts != 2 {
		t.Errorf("%d passwords were presented; want one to each API", attempts)
	}
}

func TestLoginErrorsHoldNoSecret(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	manager := s.SessionManagerCredentials().SessionManagerURL
	for want, creds := range map[string]vsphere.Credentials{
		"rejected the credentials: GET [redacted]: HTTP 403": {SessionManagerURL: manager + "?key=hunter2", SessionManagerToken: "hunter2"},
		"unsupported protocol":                               {SessionManagerURL: "hunter2", SessionManagerToken: "t"},
		"URL is malformed":                                   {SessionManagerURL: "https://hunter2 /", SessionManagerToken: "t"},
		"must be its PEM key":                                {Username: solutionUser().Username, Password: "hunter2"},
		"need a user name":                                   {Password: "hunter2"},
	} {
		cfg := s.Config()
		cfg.Credentials = fixed(creds)
		_, err := newDriver(t, cfg).List(t.Context())
		wantError(t, err, want)
		if text := fmt.Sprintf("%v %+v %#v", err, creds, creds); strings.Contains(text, "hunter2") {
			t.Errorf("the secret is in %s", text)
		}
	}
}

func TestTrust(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	ca := s.Config().CAFile
	block, _ := pem.Decode(ok(os.ReadFile(ca)))
	cert := ok(x509.ParseCertificate(block.Bytes))
	otherCA, otherSum := filepath.Join(t.TempDir(), "ca.pem"), strings.Repeat("AB", 20)
	must(t, os.WriteFile(otherCA, []byte(solutionUser().Username), 0o600))
	for _, test := range []struct {
		name, caFile, thumbprint string
		insecure, trusted        bool
	}{
		{name: "nothing"},
		{name: "another CA", caFile: otherCA},
		{name: "another thumbprint", thumbprint: otherSum},
		{name: "insecure", insecure: true, trusted: true},
		{name: "one of two CAs", caFile: otherCA + string(os.PathListSeparator) + ca, trusted: true},
		{name: "SHA-1", thumbprint: soap.ThumbprintSHA1(cert), trusted: true},
		{name: "bare SHA-256", thumbprint: strings.ToLower(strings.ReplaceAll(soap.ThumbprintSHA256(cert), ":", "")), trusted: true},
		{name: "the CA and an outdated thumbprint", caFile: ca, thumbprint: otherSum, trusted: true},
	} {
		cfg := s.Config()
		cfg.CAFile, cfg.Thumbprint, cfg.Insecure = test.caFile, test.thumbprint, test.insecure
		_, err := newDriver(t, cfg).Count(t.Context())
		if refused := errors.As(err, new(*tls.CertificateVerificationError)); refused == test.trusted || (err != nil && !refused) {
			t.Errorf("%s: got %v", test.name, err)
		}
	}
}

func TestSilentServerDoesNotOutlastTheContext(t *testing.T) {
	listener := ok(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	ctx, cancel := context.WithCancel(t.Context())
	accepted := make(chan net.Conn, 1)
	go func() {
		accepted <- ok(listener.Accept())
		cancel()
	}()
	d := newDriver(t, vsphere.Config{Server: listener.Addr().String(), Credentials: fixed(vsphere.Credentials{Username: "u", Password: "p"})})
	if _, err := d.List(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	must(t, (<-accepted).Close())
}

func TestCallersClientIsNeverLoggedOut(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	addVM(s, "worker")
	d := newDriver(t, vsphere.Config{Client: s.Client(), RESTClient: s.RESTClient(), RegionCategory: vspheretest.RegionCategory})
	if in := ok(d.List(t.Context()))[0]; in.Region != "region-0" || in.Zone != "" {
		t.Errorf("got %+v", in)
	}
	must(t, d.Close(t.Context()))
	if ok(session.NewManager(s.Client()).UserSession(t.Context())) == nil || ok(s.RESTClient().Session(t.Context())) == nil {
		t.Error("a session has ended")
	}
}

func TestNewChecksItsConfig(t *testing.T) {
	creds, client := fixed(vsphere.Credentials{}), newServer(t, vspheretest.Options{}).Client()
	for want, cfg := range map[string]vsphere.Config{
		"needs Server and Credentials": {Server: "vc.invalid"},
		"give one":                     {Client: client, Credentials: creds},
		"need a RESTClient":            {Client: client, ZoneCategory: "z"},
		"host name":                    {Credentials: creds},
		"no URL":                       {Server: "https://vc.invalid/sdk", Credentials: creds},
		"Thumbprint":                   {Server: "vc.invalid", Credentials: creds, Thumbprint: "AB:CD"},
		"name is empty":                {Server: "vc.invalid", Credentials: creds, Datacenters: []string{" "}},
		"label key":                    {Server: "vc.invalid", Credentials: creds, Labels: map[string]string{"a b": ""}},
	} {
		_, err := vsphere.New(cfg)
		wantError(t, err, want)
	}
	for server, want := range map[string]string{"vc.invalid:443": "vsphere/vc.invalid/a,b", "2001:db8::1": "vsphere/[2001:db8::1]/a,b", "vc.invalid:8443": "vsphere/vc.invalid:8443/a,b"} {
		if got := newDriver(t, vsphere.Config{Server: server, Credentials: creds, Datacenters: []string{"b", "a"}}).Info().Name; got != want {
			t.Errorf("got the name %s, want %s", got, want)
		}
	}
}
