// Package etcdkubelet puts the members of a real etcd cluster behind a real kube-apiserver, as pods.
//
// It stands in for the kubelet and container runtime alone. It speaks their SPDY protocols, forwards
// ports 2379 and 2381 to the member, and runs the real etcdctl with the container's paths mapped to the test's files.
package etcdkubelet

import (
	"cmp"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/internal/testenv/apiserver"
	"github.com/providerkit/providerkit/internal/testenv/etcdcluster"
)

// Kubelets are the kubelets of one etcd cluster.
type Kubelets struct {
	Namespace string

	t        testing.TB
	server   *apiserver.Server
	cluster  *etcdcluster.Cluster
	kubelets map[*etcdcluster.Member]*kubelet
}

type kubelet struct {
	cluster *etcdcluster.Cluster
	member  *etcdcluster.Member
	server  *httptest.Server
	hung    atomic.Bool
	closing chan struct{}
}

// Start gives each running member a kubelet, a Node, and a pod in the namespace, by default kube-system.
// Clusters that share a server need different namespaces and node name prefixes.
func Start(t testing.TB, server *apiserver.Server, cluster *etcdcluster.Cluster, namespace string) *Kubelets {
	t.Helper()
	k := &Kubelets{
		Namespace: cmp.Or(namespace, metav1.NamespaceSystem),
		t:         t, server: server, cluster: cluster, kubelets: map[*etcdcluster.Member]*kubelet{},
	}
	Create(t, server.Client.CoreV1().Namespaces().Create, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: k.Namespace}})
	for _, m := range cluster.Members {
		if m.Running() {
			k.Add(m)
		}
	}
	return k
}

// Add does the same for a member that joined later.
func (k *Kubelets) Add(m *etcdcluster.Member) {
	k.t.Helper()
	kl := &kubelet{cluster: k.cluster, member: m, closing: make(chan struct{})}
	mux := http.NewServeMux()
	mux.HandleFunc("/exec/"+k.Namespace+"/etcd-"+m.NodeName+"/etcd", kl.exec)
	mux.HandleFunc("/portForward/"+k.Namespace+"/etcd-"+m.NodeName, kl.portForward)
	listener, err := net.Listen("tcp", m.IP+":0")
	if err != nil {
		k.t.Fatal(err)
	}
	kl.server = &httptest.Server{
		Listener: listener,
		TLS:      &tls.Config{Certificates: []tls.Certificate{k.cluster.Client.TLS}},
		Config: &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if kl.hung.Load() {
				<-kl.closing
				return
			}
			mux.ServeHTTP(w, r)
		})},
	}
	kl.server.StartTLS()
	k.t.Cleanup(func() {
		close(kl.closing)
		kl.server.Close()
	})
	k.kubelets[m] = kl
	k.register(m, int32(listener.Addr().(*net.TCPAddr).Port))
}

func (k *Kubelets) register(m *etcdcluster.Member, port int32) {
	k.t.Helper()
	ctx, core := k.t.Context(), k.server.Client.CoreV1()
	Create(k.t, core.Nodes().Create, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: m.NodeName, Labels: map[string]string{"node-role.kubernetes.io/control-plane": ""}},
		Status: corev1.NodeStatus{
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: m.IP}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: port}},
		},
	})
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "etcd-" + m.NodeName, Labels: map[string]string{"component": "etcd", "tier": "control-plane"}},
		Spec:       corev1.PodSpec{NodeName: m.NodeName, HostNetwork: true, Containers: []corev1.Container{{Name: "etcd", Image: "etcd"}}},
	}
	Create(k.t, core.Pods(k.Namespace).Create, pod)
	pod.Status.Phase, pod.Status.PodIP = corev1.PodRunning, m.IP
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	write(k.t, "the status of pod "+pod.Name, func() error {
		_, err := core.Pods(k.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		return err
	})
}

// Stop ends a member's kubelet, and leaves its etcd and pod as they are.
func (k *Kubelets) Stop(m *etcdcluster.Member) { k.kubelets[m].server.Close() }

// Hang makes a member's kubelet accept requests and never answer.
func (k *Kubelets) Hang(m *etcdcluster.Member) { k.kubelets[m].hung.Store(true) }

// Delete removes a member's pod and Node.
func (k *Kubelets) Delete(m *etcdcluster.Member) {
	k.t.Helper()
	ctx, core := k.t.Context(), k.server.Client.CoreV1()
	write(k.t, "the pod of "+m.NodeName+" to go", func() error {
		return ignoreNotFound(core.Pods(k.Namespace).Delete(ctx, "etcd-"+m.NodeName, *metav1.NewDeleteOptions(0)))
	})
	write(k.t, "node "+m.NodeName+" to go", func() error { return ignoreNotFound(core.Nodes().Delete(ctx, m.NodeName, metav1.DeleteOptions{})) })
}

// User returns the config of a new user who may only list the pods, and use the verbs on one subresource.
// Without "get" a WebSocket is forbidden, and clients must fall back to SPDY.
func (k *Kubelets) User(name, subresource string, verbs ...string) *rest.Config {
	k.t.Helper()
	rbac, meta := k.server.Client.RbacV1(), metav1.ObjectMeta{Name: name}
	Create(k.t, rbac.Roles(k.Namespace).Create, &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}},
		{APIGroups: []string{""}, Resources: []string{"pods/" + subresource}, Verbs: verbs},
	}})
	Create(k.t, rbac.RoleBindings(k.Namespace).Create, &rbacv1.RoleBinding{
		ObjectMeta: meta,
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}},
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: name},
	})
	config := rest.CopyConfig(k.server.Config)
	config.Impersonate.UserName = name
	return config
}
