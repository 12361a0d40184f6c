package main

import (
	"context"
	"net/netip"
	"time"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
	"github.com/providerkit/providerkit/instances/powervs/powervstest"
	"github.com/providerkit/providerkit/instances/proxmox/proxmoxtest"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

// A world is one cluster and the simulated platforms under it.
type world struct {
	cluster *ccmtest.Cluster
	vcenter *vspheretest.Server
	servers []server
	drivers []instances.Driver
	ours    []string // Node names
}

type server interface {
	instancestest.Platform
	Close()
}

// newWorld returns a world to close even with an error.
func newWorld(ctx context.Context) (w *world, err error) {
	w = &world{cluster: ccmtest.NewCluster()}
	prism := func(p nutanixtest.Profile) func() (server, error) {
		return func() (server, error) { return nutanixtest.NewServer(nutanixtest.Options{Profile: p}) }
	}
	for _, platform := range []struct {
		start func() (server, error)
		vms   []string
	}{
		{func() (_ server, err error) {
			w.vcenter, err = vspheretest.NewServer(vspheretest.Options{})
			return w.vcenter, err
		}, []string{"vsphere-1", "vsphere-2", "vsphere-3"}},
		{prism(nutanixtest.PC73OverAOS70), []string{"nutanix-1"}},
		{prism(nutanixtest.HiddenFromV4), []string{"nutanix-2"}},
		{func() (server, error) { return powervstest.NewServer(powervstest.Options{}) }, []string{"powervs-1"}},
		{func() (server, error) { return proxmoxtest.NewServer(proxmoxtest.Options{}) }, []string{"proxmox-1"}},
	} {
		s, err := platform.start()
		if err == nil {
			err = w.add(ctx, s, platform.vms)
		}
		if err != nil {
			return w, err
		}
	}
	return w, w.cluster.Add(ctx, instances.Node{Name: "edge-1", ProviderID: "byoh://edge-1", Created: anHourAgo()})
}

// add makes a driver for the platform, and VMs whose kubelets register.
func (w *world) add(ctx context.Context, s server, vms []string) error {
	w.servers = append(w.servers, s)
	driver, err := s.NewDriver()
	if err != nil {
		return err
	}
	w.drivers = append(w.drivers, driver)
	for _, name := range vms {
		w.ours = append(w.ours, name)
		node, err := s.AddVM(name, netip.AddrFrom4([4]byte{192, 0, 2, byte(10 + len(w.ours))}))
		if err != nil {
			return err
		}
		node.Created = anHourAgo()
		if err := w.cluster.Register(ctx, node); err != nil {
			return err
		}
	}
	return nil
}

// anHourAgo ages the Nodes, since one under two minutes old is never deleted.
func anHourAgo() time.Time { return time.Now().Add(-time.Hour) }

func (w *world) close() {
	for _, s := range w.servers {
		s.Close()
	}
}
