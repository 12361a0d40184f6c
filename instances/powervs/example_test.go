package powervs_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"

	"github.com/IBM-Cloud/power-go-client/power/models"
	"github.com/IBM/go-sdk-core/v5/core"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/powervs"
	"github.com/providerkit/providerkit/instances/powervs/powervstest"
	"github.com/providerkit/providerkit/netconfig"
)

func Example() {
	server, err := powervstest.NewServer(powervstest.Options{WorkspaceID: "workspace", DHCP: true})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	if _, err := server.AddVM("worker-1", netip.MustParseAddr("192.0.2.10")); err != nil {
		log.Fatal(err)
	}
	driver, err := powervs.New(server.Config())
	if err != nil {
		log.Fatal(err)
	}

	inventory, err := instances.NewInventory([]instances.Driver{driver}, instances.Options{})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	defer inventory.Close(ctx)
	d, err := inventory.Describe(ctx, instances.Node{Name: "worker-1"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(d.Instance.Type, d.Instance.Zone, d.Selection.Addresses)
	// Output: s922 osa21 [{InternalIP 192.0.2.10} {ExternalIP 192.0.2.10}]
}

func ExampleLoadConfig() {
	path := "testdata/ibm-cloud.conf"
	cfg, err := powervs.LoadConfig(path, powervs.LoadOptions{Environ: os.Environ()})
	if err != nil {
		log.Fatal(err)
	}
	cfg.Addresses.Internal.Networks = []string{"cluster-network"}

	fmt.Println(cfg.Region, cfg.Zone, cfg.WorkspaceID)
	// Output: osa osa21 3f1c9a52-7d0e-4b8a-9c41-5e2d6f7a8b90
}

func ExampleNICs() {
	vm := &models.PVMInstance{Networks: []*models.PVMInstanceNetwork{
		{NetworkID: "net-1", MacAddress: "fa:16:3e:00:00:01", Type: "dynamic"},
	}}
	dhcpServer := &models.DHCPServerDetail{
		Network: &models.DHCPServerNetwork{ID: core.StringPtr("net-1")},
		Leases:  []*models.DHCPServerLeases{{InstanceMacAddress: core.StringPtr("FA:16:3E:00:00:01"), InstanceIP: core.StringPtr("192.0.2.10")}},
	}

	nics := powervs.NICs(vm, dhcpServer)
	selection, err := netconfig.Policy{}.Select(nics, netconfig.Hints{})

	fmt.Println(selection.Addresses, err)
	// Output: [{InternalIP 192.0.2.10}] <nil>
}
