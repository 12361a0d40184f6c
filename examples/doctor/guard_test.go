package main

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/internal/testenv/apiserver"
	"github.com/providerkit/providerkit/internal/testenv/etcdcluster"
	"github.com/providerkit/providerkit/internal/testenv/etcdkubelet"
)

// permissive returns a kubeconfig for a server that would allow anything, and fails the test if it is asked to write.
func permissive(t *testing.T) location {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.Method != http.MethodGet {
			t.Errorf("%s %s reached the server", r.Method, r.URL)
		}
		_, _ = io.WriteString(w, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"kept"}}`)
	}))
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "config")
	must(t, os.WriteFile(path, []byte(`{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "`+server.URL+`"}}]}`), 0o600))
	return location{kubeconfig: path}
}

func TestAnAdministratorsClientsCannotWrite(t *testing.T) {
	c, err := (&doctor{}).connect(permissive(t))
	must(t, err)
	ctx, typed := t.Context(), c.CoreV1().ConfigMaps("default")
	kept, err := typed.Get(ctx, "kept", metav1.GetOptions{})
	must(t, err)

	_, create := typed.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "new-"}}, metav1.CreateOptions{})
	_, update := typed.Update(ctx, kept, metav1.UpdateOptions{})
	_, patch := c.dynamic.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace("default").Patch(ctx, "kept", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
	for verb, err := range map[string]error{"create": create, "update": update, "patch": patch, "delete": typed.Delete(ctx, "kept", metav1.DeleteOptions{})} {
		if err == nil || !strings.Contains(err.Error(), "never writes") {
			t.Errorf("%s: got %v, want a refusal", verb, err)
		}
	}
}

func TestOnlyEtcdctlReadsMayBeRun(t *testing.T) {
	for command, want := range map[string]bool{
		"etcdctl --endpoints=x member list --write-out=json": true,
		"etcdctl --cert=x endpoint status":                   true,
		"etcdctl get health --keys-only":                     true,
		"etcdctl --endpoints=x member remove 1f":             false,
		"etcdctl move-leader 1f":                             false,
		"etcdctl --user get del key":                         false,
		"etcdctl":                                            false,
		"sh -c get":                                          false,
		"":                                                   false,
	} {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			r := httptest.NewRequest(method, "/k8s/clusters/c-1/api/v1/namespaces/kube-system/pods/etcd-a/exec?"+url.Values{"command": strings.Fields(command)}.Encode(), nil)
			if isEtcdRead(r) != want || isRead(r) {
				t.Errorf("%s %q: doctor etcd may run it: %t; the others: %t", method, command, isEtcdRead(r), isRead(r))
			}
		}
	}
	if isEtcdRead(httptest.NewRequest(http.MethodDelete, "/api/v1/nodes/a", nil)) {
		t.Error("doctor etcd may delete a Node")
	}
	if err := (readOnlyEtcd{}).Remove(t.Context(), etcdclean.Member{}, 1); !errors.Is(err, errEtcdWrite) {
		t.Errorf("a direct removal gave %v", err)
	}
	if err := (readOnlyEtcd{}).MoveLeader(t.Context(), etcdclean.Member{}, 1); !errors.Is(err, errEtcdWrite) {
		t.Errorf("a direct move of the leader gave %v", err)
	}
}

// This goes beneath readOnlyEtcd to the transport's own guard, which the built program gives no way to reach.
func TestARemovalThroughTheEtcdPodsIsNeverSent(t *testing.T) {
	server, cluster := apiserver.Start(t), etcdcluster.Start(t, etcdcluster.Options{})
	etcdkubelet.Start(t, server, cluster, "")
	client, _, err := (&doctor{target: location{kubeconfig: server.Kubeconfig(t, "root", "system:masters")}}).connectEtcd(etcdFlags{distribution: "kubeadm"})
	must(t, err)
	via := cluster.Leader()
	err = client.Client.Remove(t.Context(), etcdclean.Member{ID: via.ID, Name: via.Name}, cluster.Followers()[0].ID)
	if err == nil || !strings.Contains(err.Error(), "never writes") {
		t.Fatalf("got %v, want a refusal", err)
	}
}
