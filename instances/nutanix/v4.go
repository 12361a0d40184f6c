package nutanix

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/providerkit/providerkit/instances/driverkit"
	"github.com/providerkit/providerkit/netconfig"
)

// The wire types name only what the driver reads. Field names match Prism's, case aside.

type v4Ref struct{ ExtID string }

type v4VM struct {
	ExtID, Name, BIOSUUID, PowerState string
	Source, Cluster, Host             v4Ref
	CustomAttributes                  []string
	Categories                        []v4Ref
	NICs                              []v4NIC
}

// A v4NIC has the shapes of v4.0 and of v4.1. Either or both can come in a reply of any version.
type v4NIC struct {
	ExtID                       string
	BackingInfo, NICBackingInfo struct{ MACAddress string }
	NetworkInfo, NICNetworkInfo v4Network
}

type v4Address struct{ Value string }

type v4Network struct {
	Subnet     v4Ref
	IPv4Config struct {
		IPAddress              v4Address
		SecondaryIPAddressList []v4Address
	}
	IPv4Info struct{ LearnedIPAddresses []v4Address }
	IPv6Info struct{ LearnedIPv6Addresses []v4Address }
}

func (w v4VM) vm() vm {
	v := vm{
		extID: strings.ToLower(w.ExtID), name: w.Name, biosUUID: w.BIOSUUID, source: strings.ToLower(w.Source.ExtID),
		api: apiV4, power: w.PowerState, attributes: w.CustomAttributes,
		cluster: reference{id: strings.ToLower(w.Cluster.ExtID)}, host: reference{id: strings.ToLower(w.Host.ExtID)},
	}
	for _, c := range w.Categories {
		v.categories.ids = append(v.categories.ids, strings.ToLower(c.ExtID))
	}
	for _, n := range w.NICs {
		v.nics = append(v.nics, n.nic())
	}
	return v
}

func (w v4NIC) nic() netconfig.NIC {
	nic := netconfig.NIC{
		Name:    w.ExtID,
		MAC:     driverkit.ParseMAC(cmp.Or(w.NICBackingInfo.MACAddress, w.BackingInfo.MACAddress)),
		Network: cmp.Or(w.NICNetworkInfo.Subnet.ExtID, w.NetworkInfo.Subnet.ExtID),
	}
	for _, n := range []v4Network{w.NICNetworkInfo, w.NetworkInfo} {
		addAddress(&nic, n.IPv4Config.IPAddress.Value, netconfig.Assigned, false)
		for _, a := range n.IPv4Config.SecondaryIPAddressList {
			addAddress(&nic, a.Value, netconfig.Assigned, true)
		}
		for _, a := range slices.Concat(n.IPv4Info.LearnedIPAddresses, n.IPv6Info.LearnedIPv6Addresses) {
			addAddress(&nic, a.Value, netconfig.Learned, false)
		}
	}
	return nic
}

type v4Cluster struct {
	ExtID, Name string
	Categories  []string
	Config      struct {
		BuildInfo          struct{ Version string }
		ClusterFunction    []string
		ClusterSoftwareMap []struct{ SoftwareType, Version string }
	}
}

func (w v4Cluster) cluster() cluster {
	c := cluster{
		id: strings.ToLower(w.ExtID), name: w.Name, version: w.Config.BuildInfo.Version,
		central: slices.Contains(w.Config.ClusterFunction, prismCentral),
	}
	for _, id := range w.Categories {
		c.categories.ids = append(c.categories.ids, strings.ToLower(id))
	}
	for _, s := range w.Config.ClusterSoftwareMap {
		c.central = c.central || s.SoftwareType == prismCentral
		if s.SoftwareType == "NOS" || s.SoftwareType == prismCentral {
			c.version = firstVersion(c.version, s.Version)
		}
	}
	return c
}

type v4Envelope struct{ Data v4VM }

func (w v4Envelope) vm() vm { return w.Data.vm() }

type v4Listing[T any] struct {
	Data     []T // left out when there is none
	Metadata struct{ TotalAvailableResults *int }
}

func (w v4Listing[T]) page() (page[T], error) {
	return newPage(w.Data, w.Metadata.TotalAvailableResults)
}

const v4PageSize = 100

func v4Page[T any](ctx context.Context, c *client, path, filter string, number, size int) (page[T], error) {
	path += fmt.Sprintf("?$page=%d&$limit=%d", number, size)
	if filter != "" {
		path += "&$filter=" + strings.ReplaceAll(url.QueryEscape(filter), "+", "%20")
	}
	return call(ctx, c, get(path), v4Listing[T].page)
}

func v4List[T any](ctx context.Context, c *client, path, filter string, most int, id func(T) string) ([]T, error) {
	return readPages(most, id, func(number, _ int) (page[T], error) {
		return v4Page[T](ctx, c, path, filter, number, v4PageSize)
	})
}

// odataAnyOf is a filter for field being one of values.
func odataAnyOf(field string, values ...string) string {
	var terms []string
	for _, value := range values {
		terms = append(terms, field+" eq '"+strings.ReplaceAll(value, "'", "''")+"'")
	}
	return strings.Join(terms, " or ")
}

// v4VMs reads the VMs at one version's path.
type v4VMs struct {
	client *client
	path   string
}

func (a v4VMs) get(ctx context.Context, id string) ([]vm, error) {
	return getVM[v4Envelope](ctx, a.client, a.path, id)
}

func (a v4VMs) named(ctx context.Context, name string) ([]vm, error) {
	return a.list(ctx, odataAnyOf("name", name), unbounded)
}

func (a v4VMs) list(ctx context.Context, filter string, most int) ([]vm, error) {
	all, err := v4List(ctx, a.client, a.path, filter, most, func(w v4VM) string { return w.ExtID })
	return convert(all, v4VM.vm), err
}

func (a v4VMs) count(ctx context.Context, filter string) (int, error) {
	p, err := v4Page[v4Ref](ctx, a.client, a.path, filter, 0, 1)
	return p.total, err
}
