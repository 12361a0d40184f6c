package vsphereprovision_test

import (
	"context"
	"fmt"
	"log"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/instances/vsphere"
	"github.com/providerkit/providerkit/instances/vsphere/vsphereprovision"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

func Example() {
	vcenter, err := vspheretest.NewServer(vspheretest.Options{})
	check(err)
	defer vcenter.Close()
	check(vcenter.AddTemplate("ubuntu-2404"))
	driver, err := vsphere.New(vcenter.Config())
	check(err)

	spec := vsphereprovision.Spec{
		Template: "ubuntu-2404", ResourcePool: "DC0_C1", Networks: []string{"VM Network"},
		CPUs: 4, MemoryMiB: 8192, DiskGiB: 40,
	}
	p, err := vsphereprovision.New(vsphereprovision.Config{
		Driver: driver,
		Edit: func(_ context.Context, clone *types.VirtualMachineCloneSpec) error {
			clone.Config.Annotation = "Managed by my-cluster"
			return nil
		},
	}, spec)
	check(err)

	machine := provision.Machine{
		Name: "worker-1", Owner: "my-cluster/default/worker-1",
		BootData: func(context.Context) (cloudinit.Data, error) { return cloudinit.Data{Hostname: "worker-1"}, nil },
	}
	var result provision.Result
	for !result.Ready {
		result, err = p.Ensure(context.Background(), machine)
		check(err)
		machine.ProviderID = result.ProviderID
		// A controller would come back after result.RequeueAfter.
		vcenter.AwaitTasks()
		vcenter.BootGuests()
	}
	fmt.Println(result.Instance.State, result.Instance.Type, result.Instance.Zone)
	// Output: running vsphere-vm.cpu-4.mem-8gb.os-ubuntu zone-0-1
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
