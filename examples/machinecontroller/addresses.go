package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/claims"
	"github.com/providerkit/providerkit/ipam/configmap"
	"github.com/providerkit/providerkit/ipam/harvester"
	"github.com/providerkit/providerkit/netconfig"
)

const conditionAddress = "AddressAdopted"

// pools opens the pools that machines name.
type pools struct {
	core                  corev1client.ConfigMapsGetter
	management, harvester dynamic.Interface
	cache                 ipam.Cache
}

// A holding is a machine's place in its pool. It is zero for a machine that has no pool.
type holding struct {
	allocator
	owner ipam.Owner
}

// An allocator is an [ipam.Pool] or a [claims.Client].
type allocator interface {
	ipam.Allocator
	Adopt(ctx context.Context, req ipam.Request, former func(ipam.Owner) bool) (ipam.Lease, error)
}

func (p *pools) open(m *KitMachine, cluster, mark string) (holding, error) {
	var store ipam.Store
	var err error
	switch ref := m.Spec.Pool; {
	case ref.Name == "":
		return holding{}, nil
	case ref.APIGroup == "" && ref.Kind == "ConfigMap":
		store, err = configmap.NewStore(p.core, m.Namespace, ref.Name)
	case ref.APIGroup == "loadbalancer.harvesterhci.io" && ref.Kind == "IPPool":
		if p.harvester == nil {
			return holding{}, errors.New("an IPPool needs --harvester-config")
		}
		store, err = harvester.NewStore(p.harvester, ref.Name)
	default:
		// Here the UID is safe: it goes into an owner reference, which clusterctl move rewrites.
		client, err := claims.New(p.management, claims.Config{Pool: ref, OwnerKind: kitMachineKind, ClusterName: cluster})
		return holding{client, ipam.Owner{Name: m.Namespace + "/" + m.Name, UID: string(m.UID)}}, err
	}
	if err != nil {
		return holding{}, err
	}
	return holding{p.cache.Pool("", store), ipam.Owner{Name: mark}}, nil
}

// network returns the first NIC's config, and reserves its address. With no pool and no name servers it is empty.
func (h holding) network(ctx context.Context, servers []string) (netconfig.Config, error) {
	// Bad name servers are refused before an address is taken.
	if config, err := dhcpWith(servers); err != nil || h.allocator == nil {
		return config, err
	}
	lease, err := h.Reserve(ctx, ipam.Request{Owner: h.owner})
	if err != nil {
		return netconfig.Config{}, fmt.Errorf("%s: %w", ipam.Reason(err), err)
	}
	gateway, _ := lease.Gateway.MarshalText() // empty if there is none
	return netconfig.ParseStatic(lease.Address.String(), "", string(gateway), servers...)
}

func dhcpWith(servers []string) (config netconfig.Config, _ error) {
	if len(servers) > 0 {
		config = netconfig.Dynamic("eth0")
	}
	for _, server := range servers {
		ip, err := netip.ParseAddr(server)
		if err != nil {
			return config, fmt.Errorf("spec.dns: %w", err)
		}
		config.Interfaces[0].DNS.Servers = append(config.Interfaces[0].DNS.Servers, ip)
	}
	return config, nil
}

// adopt makes an adopted VM's address the machine's, so that the pool gives it to no other, and frees it
// with the machine. It reports whether to try again soon.
func (h holding) adopt(ctx context.Context, s scope, vm string) (again bool) {
	// Providers call a machine "namespace/name".
	former := func(o ipam.Owner) bool {
		return o.Name == s.Namespace+"/"+s.Name || o.Name == s.Namespace+"/"+s.machine.Name || o.Name == s.Namespace+"/"+vm
	}
	addresses := s.Status.Addresses
	if len(addresses) == 0 { // a stopped VM reports none, but its Machine remembers
		addresses = s.machine.Status.Addresses
	}
	if len(addresses) == 0 {
		s.set(conditionAddress, metav1.ConditionUnknown, provision.ReasonWaitingForAddresses, "waiting for the VM to report its address")
		return false
	}
	var failure error
	for _, a := range addresses {
		ip, err := netip.ParseAddr(a.Address)
		if err != nil {
			continue // a host name
		}
		switch _, err := h.Adopt(ctx, ipam.Request{Owner: h.owner, Address: ip}, former); {
		case err == nil:
			s.set(conditionAddress, metav1.ConditionTrue, conditionAddress, "")
			return false
		case (failure == nil || errors.Is(failure, ipam.ErrUnsupported)) && !errors.Is(err, ipam.ErrNoMatch):
			failure = err
		}
	}
	if failure != nil {
		s.set(conditionAddress, metav1.ConditionFalse, ipam.Reason(failure), failure.Error())
	} else {
		s.set(conditionAddress, metav1.ConditionTrue, "NotInPool", "the VM has no address of the pool's")
	}
	return failure != nil && !errors.Is(failure, ipam.ErrUnsupported)
}
