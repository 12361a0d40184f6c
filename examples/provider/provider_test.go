package provider

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/etcdclean/etcdcleantest"
	"github.com/providerkit/providerkit/etcdclean/etcdkube"
	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/harvester"
	"github.com/providerkit/providerkit/ipam/harvester/harvestertest"
	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/providerid"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serveNodes serves the Nodes on loopback, and returns a management cluster with the kubeconfig of "prod".
func serveNodes(t *testing.T, nodes corev1client.NodeInterface) *fake.Clientset {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var reply any
		path := strings.Split(r.URL.Path, "/")[4:] // after /api/v1/nodes
		body, err := io.ReadAll(r.Body)
		switch {
		case err != nil:
		case len(path) == 0:
			reply, err = nodes.List(r.Context(), metav1.ListOptions{})
		case r.Method == http.MethodPatch:
			reply, err = nodes.Patch(r.Context(), path[0], types.MergePatchType, body, metav1.PatchOptions{}, path[1:]...)
		default:
			reply, err = nodes.Get(r.Context(), path[0], metav1.GetOptions{})
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(reply)
	}))
	t.Cleanup(server.Close)
	return fake.NewClientset(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "prod-kubeconfig"},
		Data: map[string][]byte{"value": []byte(`{"apiVersion": "v1", "kind": "Config", "current-context": "c",
			"contexts": [{"name": "c", "context": {"cluster": "c"}}],
			"clusters": [{"name": "c", "cluster": {"server": "` + server.URL + `"}}]}`)},
	})
}

// A world has a pool of one address, 192.0.2.2, and room for one VM.
type world struct {
	*Controller
	nodes    corev1client.NodeInterface
	store    *harvester.Store
	bootData map[string][]byte // nil while there is no VM
}

func newWorld(t *testing.T) *world {
	w := &world{nodes: fake.NewClientset().CoreV1().Nodes()}
	host, management := harvestertest.New(), serveNodes(t, w.nodes)
	var err error
	w.store, err = harvester.NewStore(host, "vms")
	check(t, err)
	check(t, w.store.Ensure(t.Context(), ipam.Spec{Ranges: []ipam.Range{{Subnet: netip.MustParsePrefix("192.0.2.0/30")}}}))

	ensureVM := func(_ context.Context, m *Machine, bootData func() (map[string][]byte, error)) (vm instances.Instance, err error) {
		if w.bootData == nil {
			w.bootData, err = bootData()
		}
		nic := netconfig.NIC{MAC: m.MAC, Addresses: []netconfig.Address{{IP: netip.MustParseAddr("192.0.2.2")}}}
		return instances.Instance{ProviderID: providerid.MustParse("harvester://" + m.Name), Name: m.Name, NICs: []netconfig.NIC{nic}}, err
	}
	deleteVM := func(context.Context, *Machine) (bool, error) {
		gone := w.bootData == nil // so it takes two passes
		w.bootData = nil
		return gone, nil
	}

	cleaners := &etcdkube.Cleaners{Secrets: management.CoreV1(), Options: etcdclean.Options{Distribution: etcdclean.Kubeadm}}
	controller := &Controller{Harvester: host, Secrets: management.CoreV1(), Cleaner: cleaners.For, EnsureVM: ensureVM, DeleteVM: deleteVM}

	w.Controller = controller
	return w
}

// addressIsFree tries to reserve the only address for another owner, and gives it back.
func (w *world) addressIsFree(t *testing.T) bool {
	pool, owner := ipam.NewPool(w.store, ipam.Options{}), ipam.Owner{Name: "default/other"}
	_, err := pool.Reserve(t.Context(), ipam.Request{Owner: owner})
	check(t, pool.Release(t.Context(), owner))
	return err == nil
}

func newMachine() *Machine {
	return &Machine{
		NamespacedName: types.NamespacedName{Namespace: "default", Name: "cp-2"},
		Cluster:        "prod", Pool: "default/vms", MAC: "02:00:00:00:00:02", DNS: "192.0.2.53, 192.0.2.54",
		Bootstrap: map[string][]byte{"value": []byte("#cloud-config\nruncmd: [kubeadm join]\n")},
		Member:    &etcdclean.Machine{NodeName: "cp-2", Addresses: []string{"192.0.2.2"}},
	}
}

func TestAMachineGetsAnAddressBootDataAndAnInitialisedNode(t *testing.T) {
	w, m := newWorld(t), newMachine()
	if wait, err := w.Reconcile(t.Context(), m); err != nil || wait == 0 {
		t.Fatalf("before the Node registers: wait %v, error %v", wait, err)
	}
	for key, wants := range map[string][]string{
		"userdata":    {"kubeadm join", "cp-2"},
		"networkdata": {"192.0.2.2", "192.0.2.1", "192.0.2.54", m.MAC},
	} {
		for _, want := range wants {
			if !strings.Contains(string(w.bootData[key]), want) {
				t.Errorf("%s lacks %q:\n%s", key, want, w.bootData[key])
			}
		}
	}

	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.Name}}
	node.Spec.Taints = []corev1.Taint{{Key: "node.cloudprovider.kubernetes.io/uninitialized", Effect: corev1.TaintEffectNoSchedule}}
	_, err := w.nodes.Create(t.Context(), node, metav1.CreateOptions{})
	check(t, err)
	if wait, err := w.Reconcile(t.Context(), m); err != nil || wait != 0 {
		t.Fatalf("once it has: wait %v, error %v", wait, err)
	}
	node, err = w.nodes.Get(t.Context(), m.Name, metav1.GetOptions{})
	check(t, err)
	address := corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: "192.0.2.2"}
	if node.Spec.ProviderID != "harvester://cp-2" || len(node.Spec.Taints) > 0 || !slices.Contains(node.Status.Addresses, address) {
		t.Errorf("the Node has %+v and the addresses %v", node.Spec, node.Status.Addresses)
	}
}

func TestTheMemberGoesBeforeTheVMAndTheVMBeforeItsAddress(t *testing.T) {
	w, m := newWorld(t), newMachine()
	_, err := w.Reconcile(t.Context(), m)
	check(t, err)
	pass := func(stage string, wantWait, wantVM, wantFree bool) {
		t.Helper()
		wait, err := w.Delete(t.Context(), m)
		check(t, err)
		if vm, free := w.bootData != nil, w.addressIsFree(t); (wait > 0) != wantWait || vm != wantVM || free != wantFree {
			t.Fatalf("%s: wait %v, VM %t, address free %t, %+v", stage, wait, vm, free, m.Conditions)
		}
	}
	pass("with no way to etcd", true, true, false)

	etcd := etcdcleantest.NewCluster("cp-1", "cp-2", "cp-3")
	member := etcd.ID("cp-2")
	w.Cleaner = func(types.NamespacedName) (*etcdclean.Cleaner, error) {
		return etcdclean.New(etcd, etcdclean.Options{Distribution: etcdclean.Kubeadm})
	}
	etcd.SetHealth(etcd.ID("cp-3"), etcdcleantest.Crashed)
	pass("with quorum at stake", true, true, false)

	etcd.SetHealth(etcd.ID("cp-3"), etcdcleantest.Healthy)
	pass("while the VM is going", true, false, false)
	if removed := etcd.Removed(); !slices.Equal(removed, []etcdclean.ID{member}) {
		t.Errorf("removed the members %v, want %v", removed, member)
	}
	pass("once the VM is gone", false, false, true)
}
