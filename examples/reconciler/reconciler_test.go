package reconciler

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"go.uber.org/mock/gomock"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/instances/provision/provisiontest"
	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/ipamtest"
)

// newReconciler returns one whose pool has a single address, 192.0.2.2.
func newReconciler(t *testing.T) (*Reconciler, *provisiontest.Fake) {
	store, err := ipam.NewMemoryStore(ipam.Spec{Ranges: []ipam.Range{{
		Subnet: netip.MustParsePrefix("192.0.2.0/30"), Gateway: netip.MustParseAddr("192.0.2.1"),
	}}})
	check(t, err)
	platform := provisiontest.NewFake()
	r := &Reconciler{Addresses: ipam.NewPool(store, ipam.Options{}), VMs: platform.Provisioner()}
	return r, platform
}

func newMachine(name string) *Machine {
	return &Machine{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Cluster:    "lab",
		Bootstrap:  []byte("#cloud-config\nruncmd: [kubeadm join]\n"),
	}
}

func TestMachineBootsWithItsAddress(t *testing.T) {
	r, platform := newReconciler(t)
	m := newMachine("worker-1")
	bringUp(t, r, m)

	data, _ := platform.BootData("lab/default/worker-1")
	files, err := data.NoCloud()
	check(t, err)
	if network := string(files["network-config"]); !strings.Contains(network, "192.0.2.2") {
		t.Errorf("the network-config lacks the address:\n%s", network)
	}
	if findings := cloudinit.Lint(files, cloudinit.LintOptions{}); findings != nil {
		t.Errorf("the boot data has traps: %v", findings)
	}
	if !strings.Contains(string(files["user-data"]), "kubeadm join") || m.ProviderID == "" {
		t.Errorf("providerID %q, user-data:\n%s", m.ProviderID, files["user-data"])
	}
}

func TestAddressOutlivesTheVM(t *testing.T) {
	r, platform := newReconciler(t)
	first, second := newMachine("worker-1"), newMachine("worker-2")
	bringUp(t, r, first)

	platform.Faults().Fail(instancestest.Unavailable)
	if _, err := r.Delete(t.Context(), first); err == nil {
		t.Fatal("a deletion succeeded during an outage")
	}
	if _, err := r.Reconcile(t.Context(), second); !errors.Is(err, ipam.ErrExhausted) {
		t.Fatalf("got %v, want the address to be still held", err)
	}
	platform.Faults().Clear()

	for range 10 {
		_, err := r.Delete(t.Context(), first)
		check(t, err)
	}
	bringUp(t, r, second)
}

func TestPendingAddressRequeues(t *testing.T) {
	r, platform := newReconciler(t)
	addresses := ipamtest.NewMockAllocator(gomock.NewController(t))
	addresses.EXPECT().Reserve(gomock.Any(), gomock.Any()).Return(ipam.Lease{}, ipam.ErrPending)
	r.Addresses = addresses

	m := newMachine("worker-1")
	if wait, err := r.Reconcile(t.Context(), m); wait == 0 || err != nil {
		t.Errorf("Reconcile() = %v, %v; want a requeue", wait, err)
	}
	if c := meta.FindStatusCondition(m.Conditions, "AddressReserved"); c == nil || c.Reason != ipam.ReasonPending {
		t.Errorf("the condition is %v", c)
	}
	if n := platform.Faults().Traffic().Requests; n != 0 {
		t.Errorf("the platform got %d requests before there was an address", n)
	}
}

func bringUp(t *testing.T, r *Reconciler, m *Machine) {
	t.Helper()
	for range 10 {
		_, err := r.Reconcile(t.Context(), m)
		check(t, err)
	}
	if !meta.IsStatusConditionTrue(m.Conditions, provision.ConditionReady) {
		t.Fatalf("%s is not ready: %v", m.Name, m.Conditions)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
