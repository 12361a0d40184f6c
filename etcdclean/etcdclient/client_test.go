package etcdclient

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/internal/testenv/etcdcluster"
)

func TestConstructorsRejectBadConfig(t *testing.T) {
	for _, endpoints := range [][]string{nil, {"127.0.0.1:2379"}, {"https://127.0.0.1"}, {"http://127.0.0.1:2379"}, {"https://root:hunter2@127.0.0.1:2379"}} {
		if _, err := New(Config{Endpoints: endpoints, TLS: &tls.Config{}}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", endpoints, err)
		}
	}
	for _, config := range []PortForwardConfig{{REST: &rest.Config{}}, {CA: CAFromSecret(nil, "prod")}} {
		if _, err := NewPortForward(config); err == nil {
			t.Errorf("%+v: no error", config)
		}
	}
}

func TestCertificatesAreShortLivedAndFollowARotatedCA(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca, reads := etcdcluster.NewCA(t), 0
		issuer := newIssuer(func(context.Context) ([]byte, []byte, error) {
			reads++
			return ca.CertPEM, ca.KeyPEM, nil
		})
		verifyAt := func(offset time.Duration) error {
			config, err := issuer.tlsConfig(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			leaf, err := x509.ParseCertificate(config.Certificates[0].Certificate[0])
			if err != nil {
				t.Fatal(err)
			}
			_, err = leaf.Verify(x509.VerifyOptions{Roots: ca.Pool(), CurrentTime: time.Now().Add(offset), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
			return err
		}
		for offset, valid := range map[time.Duration]bool{-10 * time.Minute: true, 10 * time.Minute: true, 16 * time.Minute: false} {
			if err := verifyAt(offset); (err == nil) != valid {
				t.Errorf("%s from now: got %v, want valid=%t", offset, err, valid)
			}
		}
		ca = etcdcluster.NewCA(t)
		time.Sleep(time.Minute)
		if err := verifyAt(0); err != nil || reads != 2 {
			t.Errorf("after the rotation: got %v and %d reads of the CA, want 2", err, reads)
		}
	})
}

func TestABadCAIsNamedWithoutItsKey(t *testing.T) {
	ca := etcdcluster.NewCA(t)
	leaf := ca.Issue(t)
	for text, pair := range map[string][2][]byte{
		"is not a CA's":  {leaf.CertPEM, leaf.KeyPEM},
		"does not match": {ca.CertPEM, leaf.KeyPEM},
		"been switched":  {leaf.KeyPEM, ca.CertPEM},
		"PEM data":       {nil, nil},
	} {
		_, err := issue(pair[0], pair[1], time.Now())
		if err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), strings.Split(string(leaf.KeyPEM), "\n")[1]) {
			t.Errorf("got %v, want an error with %q", err, text)
		}
	}
}

func TestAPortForwardThatHangsIsClosedAtTheDeadline(t *testing.T) {
	ended, over := make(chan struct{}, 100), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/pods") {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, `{"items":[{"metadata":{"name":"etcd-cp-1"}}]}`)
			return
		}
		select {
		case <-r.Context().Done():
			ended <- struct{}{}
		case <-over:
		}
	}))
	defer server.Close()
	defer close(over)
	ca := etcdcluster.NewCA(t)
	client, err := NewPortForward(PortForwardConfig{
		REST: &rest.Config{Host: server.URL},
		CA:   func(context.Context) ([]byte, []byte, error) { return ca.CertPEM, ca.KeyPEM, nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	// On a loaded machine a call can end before it has got as far as the upgrade.
	for range 40 {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		_, err := client.Members(ctx)
		cancel()
		if err == nil {
			t.Fatal("got members from a hung server")
		}
		select {
		case <-ended:
			return
		case <-time.After(500 * time.Millisecond):
		}
	}
	t.Error("every connection was left open")
}

func TestLoadRESTIsAskedForEachOperation(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "saw "+r.Header.Get("Authorization"), http.StatusForbidden)
	}))
	defer server.Close()
	ca, token := etcdcluster.NewCA(t), ""
	config := PortForwardConfig{
		CA: func(context.Context) ([]byte, []byte, error) { return ca.CertPEM, ca.KeyPEM, nil },
		LoadREST: func(context.Context) (*rest.Config, error) {
			if token == "" {
				return nil, errors.New("no kubeconfig")
			}
			return &rest.Config{Host: server.URL, BearerToken: token}, nil
		},
	}
	client, err := NewPortForward(config)
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range [][2]string{{"", "no kubeconfig"}, {"first", "saw Bearer first"}, {"second", "saw Bearer second"}} {
		token = step[0]
		if _, err := client.Members(t.Context()); err == nil || !strings.Contains(err.Error(), step[1]) {
			t.Errorf("got %v, want %q", err, step[1])
		}
	}
	config.REST = &rest.Config{Host: server.URL}
	if _, err := NewPortForward(config); err == nil {
		t.Error("both REST and LoadREST were accepted")
	}
}
