package nutanix

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/providerkit/providerkit/instances/driverkit"
	"github.com/providerkit/providerkit/netconfig"
)

const (
	v3Root     = "/api/nutanix/v3"
	v3PageSize = 500
)

type v3Ref struct{ UUID, Name string }

func (w v3Ref) reference() reference { return reference{id: strings.ToLower(w.UUID), name: w.Name} }

type v3Metadata struct {
	UUID       string
	Categories map[string]string
	Mapping    map[string][]string `json:"categories_mapping"`
}

// categories prefers the mapping, which alone shows several values for one key.
func (w v3Metadata) categories() categories {
	values := map[string][]string{}
	for key, value := range w.Categories {
		values[key] = []string{value}
	}
	for key, list := range w.Mapping {
		if len(list) > 0 {
			values[key] = list
		}
	}
	return categories{values: values}
}

// A v3VM's state is read from its status. The spec is only what was asked for, so it only fills gaps.
type v3VM struct {
	Metadata v3Metadata
	Spec     struct {
		Name      string
		Resources struct {
			NICs []v3NIC `json:"nic_list"`
		}
	}
	Status struct {
		Name      string
		Cluster   v3Ref `json:"cluster_reference"`
		Resources struct {
			BIOSUUID   string  `json:"bios_uuid"`
			PowerState string  `json:"power_state"`
			Host       v3Ref   `json:"host_reference"`
			Parent     v3Ref   `json:"parent_reference"`
			NICs       []v3NIC `json:"nic_list"`
		}
	}
}

type v3NIC struct {
	UUID      string
	MAC       string                      `json:"mac_address"`
	Subnet    v3Ref                       `json:"subnet_reference"`
	Endpoints []struct{ IP, Type string } `json:"ip_endpoint_list"`
}

func (w v3VM) vm() vm {
	r := w.Status.Resources
	v := vm{
		extID: strings.ToLower(w.Metadata.UUID), name: cmp.Or(w.Status.Name, w.Spec.Name),
		api: apiV3, biosUUID: r.BIOSUUID, source: strings.ToLower(r.Parent.UUID), power: r.PowerState,
		cluster: w.Status.Cluster.reference(), host: r.Host.reference(), categories: w.Metadata.categories(),
	}
	v.nics = convert(r.NICs, v3NIC.nic)
	asked := convert(w.Spec.Resources.NICs, v3NIC.nic)
	for i := range asked {
		// What was learned is as old as the last edit.
		asked[i].Addresses = slices.DeleteFunc(asked[i].Addresses, func(a netconfig.Address) bool { return a.Origin == netconfig.Learned })
	}
	v.fillFrom(asked)
	return v
}

func (n v3NIC) nic() netconfig.NIC {
	nic := netconfig.NIC{Name: n.UUID, MAC: driverkit.ParseMAC(n.MAC), Network: n.Subnet.UUID}
	secondary := false
	for _, e := range n.Endpoints {
		if e.Type == "ASSIGNED" {
			addAddress(&nic, e.IP, netconfig.Assigned, secondary)
			secondary = true
		} else {
			addAddress(&nic, e.IP, netconfig.Learned, false)
		}
	}
	return nic
}

// A v3Entity is a cluster or a host.
type v3Entity struct {
	Metadata v3Metadata
	Status   struct {
		Name      string
		Resources struct {
			Config struct {
				Build    struct{ Version string }
				Services []string                               `json:"service_list"`
				Software struct{ NOS struct{ Version string } } `json:"software_map"`
			}
		}
	}
}

func (w v3Entity) cluster() cluster {
	config := w.Status.Resources.Config
	return cluster{
		id: strings.ToLower(w.Metadata.UUID), name: w.Status.Name, categories: w.Metadata.categories(),
		central: slices.Contains(config.Services, prismCentral),
		version: firstVersion(config.Build.Version, config.Software.NOS.Version),
	}
}

type v3Listing[T any] struct {
	Entities []T
	Metadata struct {
		Total *int `json:"total_matches"`
	}
}

func (w v3Listing[T]) page() (page[T], error) { return newPage(w.Entities, w.Metadata.Total) }

func v3Page[T any](ctx context.Context, c *client, kind, filter string, offset, length int) (page[T], error) {
	body, err := json.Marshal(struct {
		Kind   string `json:"kind"`
		Filter string `json:"filter,omitempty"`
		Offset int    `json:"offset"`
		Length int    `json:"length"`
	}{kind, filter, offset, length})
	if err != nil {
		return page[T]{}, err
	}
	return call(ctx, c, request{http.MethodPost, v3Root + "/" + kind + "s/list", body}, v3Listing[T].page)
}

// v3List allows for a total that counts entities which v3 does not list, such as those whose creation
// failed. The listing is whole once a page had room for all the rest, and the next brings nothing new.
func v3List[T any](ctx context.Context, c *client, kind, filter string, most int, id func(T) string) ([]T, error) {
	seen, hadRoom := map[string]bool{}, false
	return readPages(most, id, func(_, offset int) (page[T], error) {
		p, err := v3Page[T](ctx, c, kind, filter, offset, v3PageSize)
		before := len(seen)
		for _, item := range p.items {
			seen[id(item)] = true
		}
		if hadRoom && len(seen) == before {
			return page[T]{total: offset}, err
		}
		hadRoom = offset+v3PageSize >= p.total
		return p, err
	})
}

var fiqlSpecial = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// fiqlName is a filter that a VM of that name passes, and perhaps a few others. Prism decodes the
// value and then takes it for a regular expression, so a dot stands in for whatever could mean
// something at either step.
func fiqlName(name string) string { return "vm_name==" + fiqlSpecial.ReplaceAllString(name, ".") }

type v3VMs struct{ client *client }

func (a v3VMs) get(ctx context.Context, id string) ([]vm, error) {
	return getVM[v3VM](ctx, a.client, v3Root+"/vms", id)
}

func (a v3VMs) named(ctx context.Context, name string) ([]vm, error) {
	return a.list(ctx, fiqlName(name), unbounded)
}

func (a v3VMs) list(ctx context.Context, filter string, most int) ([]vm, error) {
	all, err := v3List(ctx, a.client, "vm", filter, most, func(w v3VM) string { return w.Metadata.UUID })
	return convert(all, v3VM.vm), err
}

func (a v3VMs) count(ctx context.Context, filter string) (int, error) {
	p, err := v3Page[struct{}](ctx, a.client, "vm", filter, 0, 1)
	return p.total, err
}
