// Package reconciler is the heart of a machine controller: it reserves an address, renders boot data
// and brings up a VM. Its tests are the examples of docs/testing.md.
package reconciler

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/netconfig"
)

// A Machine stands in for a provider's own resource.
type Machine struct {
	metav1.ObjectMeta
	Cluster   string
	Bootstrap []byte // from Cluster API's bootstrap Secret

	ProviderID, Ref string
	Conditions      []metav1.Condition
}

func (m *Machine) owner() ipam.Owner { return ipam.Owner{Name: m.Namespace + "/" + m.Name} }

func (m *Machine) vm() provision.Machine {
	return provision.Machine{Name: m.Name, Owner: m.Cluster + "/" + m.owner().Name, ProviderID: m.ProviderID, Ref: m.Ref}
}

// A Reconciler makes and removes the VMs of Machines.
type Reconciler struct {
	Addresses ipam.Allocator
	VMs       *provision.Provisioner
}

// Reconcile makes one pass towards a running VM, and says when to make the next.
func (r *Reconciler) Reconcile(ctx context.Context, m *Machine) (time.Duration, error) {
	lease, err := r.Addresses.Reserve(ctx, ipam.Request{Owner: m.owner()})
	reserved := metav1.Condition{Type: "AddressReserved", Status: metav1.ConditionTrue, Reason: ipam.Reason(err)}
	if err != nil {
		reserved.Status, reserved.Message = metav1.ConditionFalse, err.Error()
	}
	meta.SetStatusCondition(&m.Conditions, reserved)
	if err != nil {
		return retry(err)
	}

	vm := m.vm()
	vm.BootData = func(context.Context) (cloudinit.Data, error) {
		return cloudinit.Data{
			Bootstrap: m.Bootstrap,
			Hostname:  m.Name,
			Network:   netconfig.Static(lease.Address, lease.Gateway),
		}, nil
	}
	result, err := r.VMs.Ensure(ctx, vm)
	m.ProviderID, m.Ref = result.ProviderID, result.Ref
	result.SetConditions(&m.Conditions, m.Generation)
	return result.RequeueAfter, err
}

// Delete makes one pass towards nothing being left. No wait and no error mean that the finalizer can go.
func (r *Reconciler) Delete(ctx context.Context, m *Machine) (time.Duration, error) {
	deletion, err := r.VMs.Delete(ctx, m.vm())
	deletion.SetConditions(&m.Conditions, m.Generation)
	if !deletion.Done {
		return deletion.RequeueAfter, err
	}
	return retry(r.Addresses.Release(ctx, m.owner()))
}

// retry turns the wait for another controller into a requeue.
func retry(err error) (time.Duration, error) {
	if errors.Is(err, ipam.ErrPending) {
		return 5 * time.Second, nil
	}
	return 0, err
}
