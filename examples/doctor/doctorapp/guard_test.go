package doctorapp

import (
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

	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/cluster"
)

// permissive returns a kubeconfig for a server that would allow anything, and fails the test if it is asked to write.
func permissive(t *testing.T) cluster.Location {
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
	return cluster.Location{Kubeconfig: path}
}

func TestAnAdministratorsClientsCannotWrite(t *testing.T) {
	c, err := cluster.Connect(permissive(t), "", 0)
	must(t, err)
	ctx, typed := t.Context(), c.CoreV1().ConfigMaps("default")
	kept, err := typed.Get(ctx, "kept", metav1.GetOptions{})
	must(t, err)

	_, create := typed.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "new-"}}, metav1.CreateOptions{})
	_, update := typed.Update(ctx, kept, metav1.UpdateOptions{})
	_, patch := c.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace("default").Patch(ctx, "kept", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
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
			if cluster.IsEtcdRead(r) != want || cluster.IsRead(r) {
				t.Errorf("%s %q: doctor etcd may run it: %t; the others: %t", method, command, cluster.IsEtcdRead(r), cluster.IsRead(r))
			}
		}
	}
	if cluster.IsEtcdRead(httptest.NewRequest(http.MethodDelete, "/api/v1/nodes/a", nil)) {
		t.Error("doctor etcd may delete a Node")
	}
}
