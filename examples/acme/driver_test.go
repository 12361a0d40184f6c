package main

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
)

func TestConformance(t *testing.T) {
	instancestest.Run(t, newSimulator(t))
}

func TestRejectedTokenIsUnauthorized(t *testing.T) {
	d := &driver{endpoint: newSimulator(t).url, token: func() (string, error) { return "expired", nil }}
	if _, err := d.List(t.Context()); !errors.Is(err, instances.ErrUnauthorized) {
		t.Errorf("List() = %v, want ErrUnauthorized", err)
	}
}

func TestGarbledReplyIsNoProof(t *testing.T) {
	for _, body := range []string{"", "{}", `{"servers":[`, `{"servers":[{}]}`, "<html>Please log in</html>"} {
		api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, body)
		}))
		t.Cleanup(api.Close)
		d := &driver{
			endpoint: &url.URL{Scheme: "http", Host: api.Listener.Addr().String()},
			token:    func() (string, error) { return validToken, nil },
		}
		if _, err := d.Find(t.Context(), instances.Query{Name: "worker-1"}); err == nil {
			t.Errorf("the reply %q was taken for a miss", body)
		}
	}
}
