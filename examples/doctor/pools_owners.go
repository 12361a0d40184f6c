package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/providerkit/providerkit/ipam"
)

var (
	harvesterClusters = customResource{"infrastructure.cluster.x-k8s.io", "harvesterclusters", []string{"v1beta1", "v1alpha1"}}
	harvesterMachines = customResource{"infrastructure.cluster.x-k8s.io", "harvestermachines", []string{"v1beta1", "v1alpha1"}}
	loadBalancers     = customResource{"loadbalancer.harvesterhci.io", "loadbalancers", []string{"v1beta1"}}
	virtualMachines   = customResource{"kubevirt.io", "virtualmachines", []string{"v1"}}
	vmInstances       = customResource{"kubevirt.io", "virtualmachineinstances", []string{"v1"}}
)

// A poolUser is a HarvesterCluster, a HarvesterMachine or a LoadBalancer of Harvester's.
type poolUser struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		VMNetworkConfig    poolRefs `json:"vmNetworkConfig"`
		LoadBalancerConfig poolRefs `json:"loadBalancerConfig"`
		IPPool             string   `json:"ipPool"`
	} `json:"spec"`
	Status struct {
		AllocatedIPAddress string `json:"allocatedIPAddress"`
	} `json:"status"`
}

type poolRefs struct {
	One  string   `json:"ipPoolRef"`
	Many []string `json:"ipPoolRefs"`
}

func (u poolUser) refs() []string {
	vm, lb := u.Spec.VMNetworkConfig, u.Spec.LoadBalancerConfig
	return slices.DeleteFunc(slices.Concat([]string{vm.One, lb.One, u.Spec.IPPool}, vm.Many), func(ref string) bool { return ref == "" })
}

// A world is what exists outside the pools.
type world struct {
	owners map[string]bool // by namespace/name
	vms    map[string]bool // by name: a machine's VM is in another namespace, and can outlive it
	// blind is why an owner that was not seen may exist all the same.
	blind error

	claimed, seen map[netip.Addr][]ipam.Use // by machine objects, and on running VMs
}

// survey looks in every namespace, whatever -n says, since a pool is shared.
func (d *doctor) survey(ctx context.Context, c, management *cluster) *world {
	w := &world{owners: map[string]bool{}, vms: map[string]bool{}, claimed: map[netip.Addr][]ipam.Use{}, seen: map[netip.Addr][]ipam.Use{}}
	failed := func(err error) {
		if err != nil {
			w.blind = cmp.Or(w.blind, err)
			d.skip("addresses in use", err)
		}
	}
	infrastructure, err := listIfServed[poolUser](ctx, management, harvesterMachines, "")
	failed(err)
	for _, m := range infrastructure {
		name := key(m.ObjectMeta)
		w.owners[name] = true
		addUse(w.claimed, m.Status.AllocatedIPAddress, ipam.Use{Machine: name, Owner: name})
	}
	machines, err := list[machine](ctx, management, capiMachines, "")
	if errors.Is(err, errNotServed) {
		w.blind = cmp.Or(w.blind, errors.New("the cluster has no Machines; name the one that has with --management-context"))
	} else {
		failed(err)
	}
	for _, m := range machines {
		name := m.Namespace + "/" + cmp.Or(m.Spec.InfrastructureRef.Name, m.Name)
		w.owners[name], w.owners[key(m.ObjectMeta)] = true, true
		for _, a := range m.Status.Addresses {
			// No Owner: a machine may rightly bear a load balancer's address.
			addUse(w.claimed, a.Address, ipam.Use{Machine: name})
		}
	}
	clusters, err := listIfServed[object](ctx, management, capiClusters, "")
	failed(err)
	balancers, err := listIfServed[object](ctx, c, loadBalancers, "")
	failed(err)
	for _, o := range slices.Concat(clusters, balancers) {
		w.owners[key(o.ObjectMeta)] = true
	}

	vms, err := listIfServed[object](ctx, c, virtualMachines, "")
	failed(err)
	for _, vm := range vms {
		w.vms[vm.Name] = true
	}
	running, err := listIfServed[virtv1.VirtualMachineInstance](ctx, c, vmInstances, "")
	failed(err)
	for i := range running {
		w.addVM(&running[i])
	}
	return w
}

func (w *world) addVM(vmi *virtv1.VirtualMachineInstance) {
	w.vms[vmi.Name] = true
	for _, nic := range vmi.Status.Interfaces {
		i := slices.IndexFunc(vmi.Spec.Networks, func(n virtv1.Network) bool { return n.Name == nic.Name && n.Multus != nil })
		if i < 0 {
			continue // the pod network, or an interface inside the guest
		}
		network := vmi.Spec.Networks[i].Multus.NetworkName
		if !strings.Contains(network, "/") {
			network = vmi.Namespace + "/" + network
		}
		for _, ip := range append(nic.IPs, nic.IP) {
			addUse(w.seen, ip, ipam.Use{Machine: "VM " + key(vmi.ObjectMeta), Network: network})
		}
	}
}

func addUse(uses map[netip.Addr][]ipam.Use, address string, u ipam.Use) {
	address, _, _ = strings.Cut(address, "/")
	var err error
	if u.Addr, err = netip.ParseAddr(address); err == nil && !slices.ContainsFunc(uses[u.Addr], func(o ipam.Use) bool { return o.Machine == u.Machine }) {
		uses[u.Addr] = append(uses[u.Addr], u)
	}
}

// uses takes each address from the source that knows more users of it: a machine and its VM are one user.
func (w *world) uses() (all []ipam.Use) {
	for a, uses := range w.claimed {
		if len(uses) >= len(w.seen[a]) {
			all = append(all, uses...)
		}
	}
	for a, uses := range w.seen {
		if len(uses) > len(w.claimed[a]) {
			all = append(all, uses...)
		}
	}
	return all
}

func (w *world) gone(_ context.Context, o ipam.Owner) (bool, error) {
	parts := strings.Split(o.Name, "/")
	if len(parts) < 2 {
		return false, fmt.Errorf("the owner %q is not a namespace/name", o.Name)
	}
	// A controller may put its installation's name in front.
	namespace, name := parts[len(parts)-2], parts[len(parts)-1]
	if w.owners[namespace+"/"+name] || w.vms[name] {
		return false, nil
	}
	return w.blind == nil, w.blind
}

// user names a machine or a running VM that has the address, or is "".
func (w *world) user(a netip.Addr) string {
	if uses := slices.Concat(w.claimed[a], w.seen[a]); len(uses) > 0 {
		return uses[0].Machine
	}
	return ""
}
