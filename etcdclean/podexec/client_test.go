package podexec

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/etcdclean"
)

func TestAPodIsAskedOnTheLoopbackOfItsOwnFamily(t *testing.T) {
	for _, c := range []struct{ podIPs, configured, want string }{
		{`{"ip":"192.0.2.1"}`, "", "https://127.0.0.1:2379"},
		{`{"ip":"2001:db8::1"}`, "", "https://[::1]:2379"},
		{`{"ip":"2001:db8::1"},{"ip":"192.0.2.1"}`, "", "https://127.0.0.1:2379 https://[::1]:2379"},
		{``, "", "https://127.0.0.1:2379 https://[::1]:2379"},
		{`{"ip":"2001:db8::1"}`, "https://localhost:2479", "https://localhost:2479"},
	} {
		var mu sync.Mutex
		var asked []string
		// It refuses every exec, so nothing runs.
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/pods") {
				w.Header().Set("Content-Type", "application/json")
				_, _ = fmt.Fprintf(w, `{"items":[{"metadata":{"name":"etcd-cp-1"},"spec":{"nodeName":"cp-1"},"status":{"podIPs":[%s]}}]}`, c.podIPs)
				return
			}
			mu.Lock()
			defer mu.Unlock()
			asked = append(asked, strings.TrimPrefix(r.URL.Query()["command"][1], "--endpoints="))
			http.Error(w, "refused", http.StatusForbidden)
		}))
		t.Cleanup(server.Close)
		client, err := New(Config{REST: &rest.Config{Host: server.URL}, Distribution: etcdclean.Kubeadm, Endpoint: c.configured})
		if err != nil {
			t.Fatal(err)
		}
		check := func(call string, err error) {
			mu.Lock()
			defer mu.Unlock()
			slices.Sort(asked)
			if got := strings.Join(slices.Compact(asked), " "); got != c.want || err == nil {
				t.Errorf("%s with pod IPs [%s]: asked %q with error %v, want %q", call, c.podIPs, got, err, c.want)
			}
			asked = nil
		}
		_, err = client.Members(t.Context())
		check("Members", err)
		_, err = client.Probe(t.Context(), etcdclean.Member{ID: 1, Name: "cp-1"})
		check("Probe", err)
	}
}
