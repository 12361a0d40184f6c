package cluster

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
)

// Guarded returns a config whose transport sends only the requests that allow accepts.
func Guarded(config *rest.Config, allow func(*http.Request) bool) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return guard{next, allow} })
	return config
}

type guard struct {
	next  http.RoundTripper
	allow func(*http.Request) bool
}

func (g guard) RoundTrip(r *http.Request) (*http.Response, error) {
	if g.allow(r) {
		return g.next.RoundTrip(r)
	}
	if r.Body != nil {
		r.Body.Close()
	}
	return nil, fmt.Errorf("doctor never writes, and refused to send %s %s", r.Method, r.URL.Path)
}

// WrappedRoundTripper lets client-go find the transport underneath.
func (g guard) WrappedRoundTripper() http.RoundTripper { return g.next }

var (
	// A GET can become a WebSocket, and run a command.
	streamPath = regexp.MustCompile(`/api/v1/namespaces/[^/]+/pods/[^/]+/(exec|attach|portforward)$`)
	etcdReads  = [][]string{{"member", "list"}, {"endpoint", "status"}, {"get"}}
)

// IsRead accepts a GET that cannot run a command.
func IsRead(r *http.Request) bool {
	return r.Method == http.MethodGet && r.Header.Get("Upgrade") == "" && !streamPath.MatchString(r.URL.Path)
}

// IsEtcdRead also lets through the three etcdctl commands that a probe is made of.
func IsEtcdRead(r *http.Request) bool {
	if !streamPath.MatchString(r.URL.Path) {
		return IsRead(r)
	}
	command := r.URL.Query()["command"]
	if !strings.HasSuffix(r.URL.Path, "/exec") || len(command) == 0 || command[0] != "etcdctl" {
		return false
	}
	words := slices.DeleteFunc(command[1:], func(word string) bool { return strings.HasPrefix(word, "--") && strings.Contains(word, "=") })
	return slices.ContainsFunc(etcdReads, func(read []string) bool { return slices.Equal(words[:min(len(words), len(read))], read) })
}
