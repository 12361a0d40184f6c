package main

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/internal/testenv/etcdcluster"
)

var guardTests = map[string]func(*rig){
	"guard: an administrator's clients cannot write": func(r *rig) {
		r.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, namespace: default}}`)
		c, err := (&doctor{}).connect(location{kubeconfig: r.hub.Kubeconfig(r, "root", "system:masters")})
		must(r, err)
		ctx, typed := r.Context(), c.CoreV1().ConfigMaps("default")
		kept, err := typed.Get(ctx, "kept", metav1.GetOptions{})
		must(r, err)

		_, create := typed.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "new-"}}, metav1.CreateOptions{})
		_, update := typed.Update(ctx, kept, metav1.UpdateOptions{})
		_, patch := c.dynamic.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace("default").Patch(ctx, "kept", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
		for verb, err := range map[string]error{"create": create, "update": update, "patch": patch, "delete": typed.Delete(ctx, "kept", metav1.DeleteOptions{})} {
			if err == nil || !strings.Contains(err.Error(), "never writes") {
				r.Errorf("%s: got %v, want a refusal", verb, err)
			}
		}
	},

	"guard: the manifest's roles only read": func(r *rig) {
		rbac := r.hub.Client.RbacV1()
		var rules []rbacv1.PolicyRule
		for _, name := range []string{"providerkit-doctor", "providerkit-doctor-vm"} {
			role, err := rbac.ClusterRoles().Get(r.Context(), name, metav1.GetOptions{})
			must(r, err)
			rules = append(rules, role.Rules...)
		}
		role, err := rbac.Roles("kube-system").Get(r.Context(), "providerkit-doctor", metav1.GetOptions{})
		must(r, err)
		for _, rule := range append(rules, role.Rules...) {
			if slices.ContainsFunc(rule.Verbs, func(v string) bool { return v != "get" && v != "list" }) || strings.ContainsAny(strings.Join(rule.Resources, ""), "/*") {
				r.Errorf("%v is more than a read", rule)
			}
		}
	},
}

// wantExecGuarded goes beneath readOnlyEtcd, with an account that may exec, to the transport's own guard.
func (r *rig) wantExecGuarded(via, member *etcdcluster.Member) {
	r.Helper()
	client, _, err := (&doctor{target: location{kubeconfig: r.kubeconfig, context: "plain"}}).connectEtcd(etcdFlags{distribution: "kubeadm"})
	must(r, err)
	err = client.Client.Remove(r.Context(), etcdclean.Member{ID: via.ID, Name: via.Name}, member.ID)
	if err == nil || !strings.Contains(err.Error(), "never writes") {
		r.Fatalf("a removal through the etcd pods gave %v, want a refusal", err)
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
