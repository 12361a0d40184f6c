package vsphere

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"testing"

	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vapi/tags"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	corev1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/fake"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

// The baseline makes the requests that cloud-provider-vsphere was traced to make, node by node:
//
//   - to discover a VM, 6: check the session, find the datacenter (2), search by UUID, and read the
//     VM's config, summary and guest twice;
//   - for its zone, 14: read its host, its pool and the host's summary, log in to REST, read the host's
//     ancestors, list the tags on four of them, read two tags and their categories, and log out.
//
// A Node's metadata takes both. Its informer also discovers each new Node, beside the controller.
// The simulated VMs have no devices, so the baseline moves fewer bytes than the original.
type baseline struct {
	fake.Cloud

	client   *vim25.Client
	login    *url.Userinfo
	known    map[string]func() (*object.VirtualMachine, error) // the informer's discoveries, by Node
	informer sync.WaitGroup
}

func newBaseline(tb testing.TB, s *vspheretest.Server, nodes []instances.Node) *baseline {
	ctx, cfg := tb.Context(), s.Config()
	creds, err := cfg.Credentials(ctx)
	must(tb, err)
	transport := soap.NewClient(&url.URL{Scheme: "https", Host: cfg.Server, Path: vim25.Path}, false)
	transport.UserAgent = "baseline"
	must(tb, transport.SetRootCAs(cfg.CAFile))
	b := &baseline{login: url.UserPassword(creds.Username, creds.Password), known: map[string]func() (*object.VirtualMachine, error){}}
	b.client, err = vim25.NewClient(ctx, transport)
	must(tb, err)
	must(tb, session.NewManager(b.client).Login(ctx, b.login))

	for _, n := range nodes {
		b.known[n.Name] = sync.OnceValues(func() (*object.VirtualMachine, error) {
			vm, _, err := b.discover(ctx, n.SystemUUID.String())
			return vm, err
		})
	}
	b.informer.Go(func() {
		for _, n := range nodes {
			_, _ = b.known[n.Name]() // InstanceMetadata reports the error
		}
	})
	tb.Cleanup(b.informer.Wait)
	return b
}

func (b *baseline) InstancesV2() (cloudprovider.InstancesV2, bool) { return b, true }

func (b *baseline) InstanceExists(context.Context, *corev1.Node) (bool, error) { return true, nil }

func (b *baseline) InstanceShutdown(context.Context, *corev1.Node) (bool, error) { return false, nil }

func (b *baseline) InstanceMetadata(ctx context.Context, node *corev1.Node) (*cloudprovider.InstanceMetadata, error) {
	vm, err := b.known[node.Name]()
	if err != nil {
		return nil, err
	}
	topology, err := b.topology(ctx, vm)
	if err != nil {
		return nil, err
	}
	_, props, err := b.discover(ctx, node.Status.NodeInfo.SystemUUID)
	if err != nil {
		return nil, err
	}
	return &cloudprovider.InstanceMetadata{
		ProviderID: "vsphere://" + props.Summary.Config.Uuid,
		Zone:       topology[vspheretest.ZoneCategory], Region: topology[vspheretest.RegionCategory],
		NodeAddresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: props.Guest.Net[0].IpAddress[0]}},
	}, nil
}

func (b *baseline) discover(ctx context.Context, uuid string) (*object.VirtualMachine, mo.VirtualMachine, error) {
	var props mo.VirtualMachine
	if _, err := session.NewManager(b.client).UserSession(ctx); err != nil {
		return nil, props, err
	}
	dc, err := find.NewFinder(b.client, false).Datacenter(ctx, "DC0")
	if err != nil {
		return nil, props, err
	}
	ref, err := object.NewSearchIndex(b.client).FindByUuid(ctx, dc, uuid, true, nil)
	if ref == nil {
		return nil, props, errors.Join(fmt.Errorf("no VM has the UUID %s", uuid), err)
	}
	vm := object.NewVirtualMachine(b.client, ref.Reference())
	read := func() error {
		return vm.Properties(ctx, vm.Reference(), []string{"config", "summary", "guest"}, &props)
	}
	err = errors.Join(read(), read())
	return vm, props, err
}

func (b *baseline) topology(ctx context.Context, vm *object.VirtualMachine) (_ map[string]string, err error) {
	host, err := vm.HostSystem(ctx)
	if err != nil {
		return nil, err
	}
	_, poolErr := vm.ResourcePool(ctx)
	c := rest.NewClient(b.client)
	if err := errors.Join(poolErr, host.Properties(ctx, host.Reference(), []string{"summary"}, &mo.HostSystem{}), c.Login(ctx, b.login)); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.Logout(ctx)) }()
	chain, err := mo.Ancestors(ctx, b.client, b.client.ServiceContent.PropertyCollector, host.Reference())
	if err != nil {
		return nil, err
	}
	found, m := map[string]string{}, tags.NewManager(c)
	for _, entity := range slices.Backward(chain) {
		attached, err := m.GetAttachedTags(ctx, entity)
		if err != nil {
			return nil, err
		}
		for _, tag := range attached {
			category, err := m.GetCategory(ctx, tag.CategoryID)
			if err != nil {
				return nil, err
			}
			found[category.Name] = tag.Name
		}
		if len(found) == 2 {
			break
		}
	}
	return found, nil
}
