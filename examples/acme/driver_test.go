package main

import (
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

func TestGarbledReplyIsNoProof(t *testing.T) {
	for _, body := range []string{"", "{}", `{"servers":[`, `{"servers":[{}]}`, `{"servers":[],"next":"again"}`, "<html>Please log in</html>"} {
		api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/v1/session" {
				_, _ = io.WriteString(w, `{"token":"t"}`)
				return
			}
			_, _ = io.WriteString(w, body)
		}))
		t.Cleanup(api.Close)
		d := newDriver(&url.URL{Scheme: "http", Host: api.Listener.Addr().String()}, api.Client().Transport, nil)
		if _, err := d.Find(t.Context(), instances.Query{Name: "worker-1"}); err == nil {
			t.Errorf("the reply %q was taken for a miss", body)
		}
	}
}
