package etcd_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/etcdclean/etcdclient"
	"github.com/providerkit/providerkit/etcdclean/podexec"
	"github.com/providerkit/providerkit/internal/testenv"
	"github.com/providerkit/providerkit/internal/testenv/apiserver"
	"github.com/providerkit/providerkit/internal/testenv/etcdcluster"
	"github.com/providerkit/providerkit/internal/testenv/etcdkubelet"
)

// A way is one way through the API server to a cluster.
type way struct {
	subresource  string
	protocol     string // of the upgrade
	version      string
	distribution etcdclean.Distribution
	namespace    string
}

func TestThroughTheAPIServer(t *testing.T) {
	t.Parallel()
	server := apiserver.Start(t)
	tests := map[string]func(*testing.T){}
	for i, w := range []way{
		{"portforward", "websocket", "3.6", etcdclean.Kubeadm, ""},
		{"exec", "SPDY/3.1", "3.6", etcdclean.Kubeadm, "d"},
		{"portforward", "SPDY/3.1", "3.6", etcdclean.RKE2, "b"},
		{"exec", "websocket", "3.6", etcdclean.RKE2, "c"},
		{"exec", "websocket", "3.4", etcdclean.Kubeadm, "e"},
	} {
		tests[strings.Join([]string{w.subresource, w.protocol, w.version, string(w.distribution)}, " ")] = func(t *testing.T) {
			// The first two cover each subresource and each protocol.
			if i >= 2 {
				testenv.Slow(t)
			}
			w.removes(t, server)
		}
	}
	for _, w := range []way{
		{"portforward", "websocket", "3.6", etcdclean.Kubeadm, "f"},
		{"exec", "websocket", "3.6", etcdclean.Kubeadm, "g"},
	} {
		tests[w.subresource+" with faults"] = func(t *testing.T) {
			testenv.Slow(t)
			w.survivesFaults(t, server)
		}
	}
	etcdcluster.Together(t, tests)
}

func (w way) start(t *testing.T, server *apiserver.Server) (*rig, *etcdkubelet.Kubelets, *upgrades) {
	cluster := etcdcluster.Start(t, etcdcluster.Options{Prefix: w.namespace + "cp", Distribution: w.distribution, Release: releases[w.version](t)})
	kubelets := etcdkubelet.Start(t, server, cluster, w.namespace)
	verbs := []string{"create"}
	if w.protocol == "websocket" {
		verbs = append(verbs, "get")
	}
	config, seen := kubelets.User(cluster.Prefix, w.subresource, verbs...), &upgrades{}
	config.Wrap(seen.wrap)

	etcdkubelet.Create(t, server.Client.CoreV1().Secrets(kubelets.Namespace).Create, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "prod-etcd"},
		Data:       map[string][]byte{"tls.crt": cluster.CA.CertPEM, "tls.key": cluster.CA.KeyPEM},
	})
	ca := etcdclient.CAFromSecret(server.Client.CoreV1().Secrets(kubelets.Namespace), "prod")

	r := newRig(t, cluster, w.client(t, config, ca))
	r.joined = kubelets.Add
	return r, kubelets, seen
}

func (w way) client(t *testing.T, config *rest.Config, ca etcdclient.CAFunc) etcdclean.Client {
	if w.subresource == "exec" {
		client, err := podexec.New(podexec.Config{REST: config, Distribution: w.distribution, Namespace: w.namespace})
		must(t, err)
		return client
	}
	client, err := etcdclient.NewPortForward(etcdclient.PortForwardConfig{REST: config, CA: ca, Namespace: w.namespace})
	must(t, err)
	return client
}

func (w way) removes(t *testing.T, server *apiserver.Server) {
	r, kubelets, seen := w.start(t, server)
	clientReports(t, r.Cluster, r.spy.Client)

	learner := r.Join(r.nextName(), true)
	kubelets.Add(learner)
	r.healthy(append(r.Voters(), learner)...)
	r.removeMachine(learner)
	kubelets.Delete(learner)
	r.sweep(r.addLarge())

	// Its pod stays behind, still marked ready.
	leaderTarget(r)

	// A WebSocket that fails for a passing reason rightly falls back to SPDY.
	if got := seen.list(); !slices.Contains(got, w.protocol) || w.protocol != "websocket" && len(got) > 1 {
		t.Errorf("streams were opened with %q, want %s", got, w.protocol)
	}
}

func (w way) survivesFaults(t *testing.T, server *apiserver.Server) {
	r, kubelets, _ := w.start(t, server)
	w.explainsBadSettings(t, server)
	first, second, third := r.Members[0], r.Members[1], r.Members[2]

	third.Hang()
	r.refuses(second, etcdclean.ReasonWouldLoseQuorum)
	third.Resume()

	// Clients try the first pod first. Only etcdctl can reach its member from another.
	kubelets.Hang(first)
	if w.subresource == "exec" {
		r.healthy(first, second, third)
	} else {
		r.spares(first)
	}
	kubelets.Delete(first)
	if w.subresource == "portforward" {
		r.spares(first)
	}

	first.Crash()
	r.sweep(first)

	kubelets.Stop(second)
	second.Crash()
	r.refuses(second, etcdclean.ReasonQuorumLost)
}

// spares waits until a member that cannot be probed is known to run, and checks that no sweep would take it.
func (r *rig) spares(m *etcdcluster.Member) {
	r.t.Helper()
	var others []etcdclean.Machine
	for _, voter := range r.Voters() {
		if voter != m {
			others = append(others, voter.Machine())
		}
	}
	etcdcluster.Eventually(r.t, "word that "+m.Name+" runs", func() error {
		state, err := r.cleaner.Observe(r.t.Context())
		if err != nil {
			return err
		}
		i := slices.IndexFunc(state.Members, func(listed etcdclean.MemberState) bool { return listed.ID == m.ID })
		if i < 0 || !errors.Is(state.Members[i].Err, etcdclean.ErrRunning) {
			return fmt.Errorf("the members are %+v", state.Members)
		}
		state.Members[i].FailingFor = time.Hour
		step, err := etcdclean.Planner{Distribution: r.Distribution}.Sweep(state, others)
		if step.Action == etcdclean.RemoveMember {
			r.t.Fatalf("got %s", step)
		}
		return err
	})
}

func (w way) explainsBadSettings(t *testing.T, server *apiserver.Server) {
	stranger := etcdcluster.NewCA(t)
	ca := func(context.Context) ([]byte, []byte, error) { return stranger.CertPEM, stranger.KeyPEM, nil }
	nobody := rest.CopyConfig(server.Config)
	nobody.Impersonate.UserName = "nobody"
	empty, wrong := w, w
	empty.namespace, wrong.distribution = "default", etcdclean.RKE2

	clients := map[string]etcdclean.Client{
		"cannot list resource":        w.client(t, nobody, ca),
		"no pod in namespace default": empty.client(t, server.Config, ca),
	}
	if w.subresource == "exec" {
		clients["server-ca.crt: no such file"] = wrong.client(t, server.Config, ca)
	} else {
		clients["unknown authority"] = w.client(t, server.Config, ca)
		clients["vault is sealed"] = w.client(t, server.Config, func(context.Context) ([]byte, []byte, error) {
			return nil, nil, errors.New("vault is sealed")
		})
	}
	for text, client := range clients {
		_ = fails(t, text, func(ctx context.Context) error {
			_, err := client.Members(ctx)
			return err
		})
	}
}

// upgrades records the protocols that the API server agreed to.
type upgrades struct{ protocols sync.Map }

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (u *upgrades) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		reply, err := next.RoundTrip(r)
		if err == nil && reply.StatusCode == http.StatusSwitchingProtocols {
			u.protocols.Store(reply.Header.Get("Upgrade"), true)
		}
		return reply, err
	})
}

func (u *upgrades) list() (protocols []string) {
	for protocol := range u.protocols.Range {
		protocols = append(protocols, protocol.(string))
	}
	return protocols
}
