package vsphereprovision_test

import (
	"context"
	"net/netip"
	"testing"

	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25/mo"

	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/instances/provision/provisiontest"
	"github.com/providerkit/providerkit/instances/vsphere"
	"github.com/providerkit/providerkit/instances/vsphere/vsphereprovision"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

// A rig is a simulated vCenter with the template "ubuntu".
type rig struct {
	*vspheretest.Server
	t      *testing.T
	driver *vsphere.Driver
	spec   vsphereprovision.Spec
}

// newRig makes one cluster by default, since hosts are most of what a simulator costs to start.
func newRig(t *testing.T, opts vspheretest.Options) *rig {
	t.Helper()
	opts.Clusters = max(opts.Clusters, 1)
	s, err := vspheretest.NewServer(opts)
	must(t, err)
	t.Cleanup(s.Close)
	must(t, s.AddTemplate("ubuntu"))
	config := s.Config()
	config.ZoneCategory, config.RegionCategory = "", ""
	driver, err := vsphere.New(config)
	must(t, err)
	return &rig{Server: s, t: t, driver: driver, spec: vsphereprovision.Spec{Template: "ubuntu", ResourcePool: "DC0_C0"}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestConformance(t *testing.T) {
	var r provisiontest.TaskRig = newRig(t, vspheretest.Options{})
	provisiontest.Run(t, r)
}

func (r *rig) NewProvisioner() (*provision.Provisioner, error) {
	return vsphereprovision.New(vsphereprovision.Config{Driver: r.driver}, r.spec)
}

func (r *rig) SetSource(present bool) error {
	if present {
		return r.RenameVM("hidden", "ubuntu")
	}
	return r.RenameVM("ubuntu", "hidden")
}

func (r *rig) Settle() error {
	r.AwaitTasks()
	r.BootGuests()
	return nil
}

func (r *rig) Objects(name string) (refs []string, _ error) {
	ctx := context.Background()
	v, err := view.NewManager(r.Client()).CreateContainerView(ctx, r.Client().ServiceContent.RootFolder, []string{"VirtualMachine"}, true)
	if err != nil {
		return nil, err
	}
	defer func() { _ = v.Destroy(ctx) }()
	var vms []mo.VirtualMachine
	err = v.Retrieve(ctx, []string{"VirtualMachine"}, []string{"name"}, &vms)
	for _, vm := range vms {
		if vm.Name == name {
			refs = append(refs, vm.Self.Value)
		}
	}
	return refs, err
}

func (r *rig) AddUnmarkedVM(name string) (string, error) {
	node, err := r.AddVM(name, netip.MustParseAddr("192.0.2.1"))
	return node.ProviderID, err
}

func (r *rig) HoldCreates() func(string) { return r.HoldClones() }
