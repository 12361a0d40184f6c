package proxmox_test

import (
	"testing"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/proxmox/proxmoxtest"
	"github.com/providerkit/providerkit/internal/testenv"
)

func TestConformance(t *testing.T) {
	t.Run("version 9 with a token", func(t *testing.T) {
		instancestest.Run(t, newServer(t, proxmoxtest.Options{}))
	})
	t.Run("version 8 with a password and UUIDs", func(t *testing.T) {
		testenv.Long(t)
		instancestest.Run(t, newServer(t, proxmoxtest.Options{Version8: true, Password: true, CAPMOX: true}))
	})
}

// Such a VM is found only by reading every config.
func TestSweepOfAVMKnownOnlyByItsUUID(t *testing.T) {
	testenv.Long(t)
	s := newServer(t, proxmoxtest.Options{CAPMOX: true})
	n := addVM(t, s, "vm")
	instancestest.Sweep(t, s, instances.Node{Name: "named-unlike-its-vm", ProviderID: n.ProviderID})
}
