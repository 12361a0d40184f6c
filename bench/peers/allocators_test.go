package peers

import (
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"testing"

	cnitypes "github.com/containernetworking/cni/pkg/types"
	hostlocal "github.com/containernetworking/plugins/plugins/ipam/host-local/backend/allocator"
	"github.com/containernetworking/plugins/plugins/ipam/host-local/backend/disk"
	"github.com/k8snetworkplumbingwg/whereabouts/pkg/allocate"
	"github.com/k8snetworkplumbingwg/whereabouts/pkg/logging"
	whereabouts "github.com/k8snetworkplumbingwg/whereabouts/pkg/types"
	goipam "github.com/metal-stack/go-ipam"

	"github.com/providerkit/providerkit/ipam"
)

// An allocator is one library's pool. Release undoes a reserve.
type allocator struct {
	reserve func(owner string) (netip.Addr, error)
	release func(owner string, a netip.Addr) error
}

// An opener returns a pool over subnet in which the taken addresses are held.
type opener func(tb testing.TB, subnet netip.Prefix, taken []netip.Addr) allocator

var libraries = []struct {
	name string
	open opener
}{{"providerkit", openOurs}, {"go-ipam", openGoIPAM}, {"whereabouts", openWhereabouts}, {"host-local", openHostLocal}}

func check(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}

// owners returns names of 40 bytes.
func owners(kind string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf("%-7s/%032d", kind, i)
	}
	return names
}

// lowest returns the first n host addresses of a subnet.
func lowest(subnet netip.Prefix, n int) []netip.Addr {
	addrs, a := make([]netip.Addr, n), subnet.Addr()
	for i := range addrs {
		a = a.Next()
		addrs[i] = a
	}
	return addrs
}

// The addresses are taken by choice, so the cursor is left at the start: the worst case.
func openOurs(tb testing.TB, subnet netip.Prefix, taken []netip.Addr) allocator {
	store, err := ipam.NewMemoryStore(ipam.Spec{Ranges: []ipam.Range{{Subnet: subnet}}})
	check(tb, err)
	ctx, pool := tb.Context(), ipam.NewPool(store, ipam.Options{})
	for i, name := range owners("held", len(taken)) {
		_, err := pool.Reserve(ctx, ipam.Request{Owner: ipam.Owner{Name: name}, Address: taken[i]})
		check(tb, err)
	}
	return allocator{
		reserve: func(owner string) (netip.Addr, error) {
			lease, err := pool.Reserve(ctx, ipam.Request{Owner: ipam.Owner{Name: owner}})
			return lease.Address.Addr(), err
		},
		release: func(owner string, _ netip.Addr) error { return pool.Release(ctx, ipam.Owner{Name: owner}) },
	}
}

func openGoIPAM(tb testing.TB, subnet netip.Prefix, taken []netip.Addr) allocator {
	ctx, cidr := tb.Context(), subnet.String()
	// Taking the addresses one by one would take many minutes, so they are loaded as a dump.
	ips := map[string]bool{subnet.Addr().String(): true}
	for _, a := range taken {
		ips[a.String()] = true
	}
	type dumped struct {
		Cidr string
		IPs  map[string]bool
	}
	dump, err := json.Marshal([]dumped{{cidr, ips}})
	check(tb, err)
	pool := goipam.New(ctx)
	check(tb, pool.Load(ctx, string(dump)))
	return allocator{
		reserve: func(string) (netip.Addr, error) {
			ip, err := pool.AcquireIP(ctx, cidr)
			if err != nil {
				return netip.Addr{}, err
			}
			return ip.IP, nil
		},
		release: func(_ string, a netip.Addr) error { return pool.ReleaseIPFromPrefix(ctx, cidr, a.String()) },
	}
}

func addrOf(ip net.IP) netip.Addr {
	a, _ := netip.AddrFromSlice(ip)
	return a.Unmap()
}

func openWhereabouts(_ testing.TB, subnet netip.Prefix, taken []netip.Addr) allocator {
	logging.SetLogLevel("error")
	config := whereabouts.RangeConfiguration{Range: subnet.String()}
	var list []whereabouts.IPReservation
	for i, name := range owners("held", len(taken)) {
		list = append(list, whereabouts.IPReservation{IP: taken[i].AsSlice(), ContainerID: name, PodRef: name, IfName: "eth0"})
	}
	return allocator{
		reserve: func(owner string) (netip.Addr, error) {
			got, longer, err := allocate.AssignIP(config, list, owner, owner, "eth0")
			list = longer
			return addrOf(got.IP), err
		},
		release: func(owner string, _ netip.Addr) error {
			list, _ = allocate.DeallocateIP(list, owner, "eth0")
			return nil
		},
	}
}

func openHostLocal(tb testing.TB, subnet netip.Prefix, taken []netip.Addr) allocator {
	_, ipNet, err := net.ParseCIDR(subnet.String())
	check(tb, err)
	ranges := hostlocal.RangeSet{{Subnet: cnitypes.IPNet(*ipNet)}}
	check(tb, ranges.Canonicalize())
	store, err := disk.New("bench", tb.TempDir())
	check(tb, err)
	tb.Cleanup(func() { check(tb, store.Close()) })
	for i, name := range owners("held", len(taken)) {
		_, err := store.Reserve(name, "eth0", taken[i].AsSlice(), "0")
		check(tb, err)
	}
	pool := hostlocal.NewIPAllocator(&ranges, store, 0)
	return allocator{
		reserve: func(owner string) (netip.Addr, error) {
			got, err := pool.Get(owner, "eth0", nil)
			if err != nil {
				return netip.Addr{}, err
			}
			return addrOf(got.Address.IP), nil
		},
		release: func(owner string, _ netip.Addr) error { return pool.Release(owner, "eth0") },
	}
}
