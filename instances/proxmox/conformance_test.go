package proxmox_test

import (
	"net/netip"
	"testing"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/proxmox/proxmoxtest"
	"github.com/providerkit/providerkit/internal/testenv"
)

// small keeps the four newest VMs. A listing costs two requests for each, and the sweep fails every one in turn.
type small struct {
	*proxmoxtest.Server
	names []string
}

func (s *small) AddVM(name string, ips ...netip.Addr) (instances.Node, error) {
	if s.names = append(s.names, name); len(s.names) > 4 {
		_ = s.DestroyVM(s.names[0]) // the suite may have done so
		s.names = s.names[1:]
	}
	return s.Server.AddVM(name, ips...)
}

func TestConformance(t *testing.T) {
	t.Run("version 9 with a token", func(t *testing.T) {
		instancestest.Run(t, &small{Server: newServer(t, proxmoxtest.Options{})})
	})
	t.Run("version 8 with a password and UUIDs", func(t *testing.T) {
		testenv.Long(t)
		instancestest.Run(t, &small{Server: newServer(t, proxmoxtest.Options{Version8: true, Password: true, CAPMOX: true})})
	})
}

// Such a VM is found only by reading every config.
func TestSweepOfAVMKnownOnlyByItsUUID(t *testing.T) {
	testenv.Long(t)
	s := newServer(t, proxmoxtest.Options{CAPMOX: true})
	n := addVM(t, s, "vm")
	instancestest.Sweep(t, s, instances.Node{Name: "named-unlike-its-vm", ProviderID: n.ProviderID})
}
