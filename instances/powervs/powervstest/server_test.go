package powervstest_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/IBM-Cloud/power-go-client/clients/instance"
	"github.com/IBM-Cloud/power-go-client/ibmpisession"
	"github.com/IBM/go-sdk-core/v5/core"
	"github.com/go-openapi/strfmt"

	"github.com/providerkit/providerkit/instances/powervs"
	"github.com/providerkit/providerkit/instances/powervs/powervstest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestItServesTheSDKsOwnSession(t *testing.T) {
	s, err := powervstest.NewServer(powervstest.Options{})
	must(t, err)
	defer s.Close()
	leased := netip.MustParseAddr("10.0.0.1")
	worker := powervstest.VM{Name: "worker", ID: "vm", NICs: []powervstest.NIC{{IPs: []netip.Addr{leased}, DHCP: true}}}
	_, err = s.Add(worker)
	must(t, err)
	if _, err := s.Add(worker); err == nil {
		t.Error("two VMs have one ID")
	}

	cfg := s.Config()
	s.SetPasswords("key", "key")
	session, err := ibmpisession.NewIBMPISession(&ibmpisession.IBMPIOptions{
		Authenticator: &core.IamAuthenticator{ApiKey: "key", URL: s.URL()}, URL: s.URL(), UserAccount: cfg.AccountID, Zone: cfg.Zone,
	})
	must(t, err)
	vms, dhcp := instance.NewIBMPIInstanceClient(t.Context(), session, cfg.WorkspaceID), instance.NewIBMPIDhcpClient(t.Context(), session, cfg.WorkspaceID)
	vm, err := vms.Get("vm")
	must(t, err)
	servers, err := dhcp.GetAll()
	must(t, err)
	server, err := dhcp.Get(*servers[0].ID)
	must(t, err)
	must(t, server.Validate(strfmt.Default))
	if bare, joined := powervs.NICs(vm), powervs.NICs(vm, server); len(bare[0].Addresses) != 0 || joined[0].Addresses[0].IP != leased {
		t.Errorf("got %v, and with the leases %v", bare, joined)
	}

	must(t, s.DestroyVM("worker"))
	if _, err := vms.Get("vm"); err == nil || !strings.Contains(err.Error(), "pvm-instance does not exist") {
		t.Errorf("a destroyed VM gave %v", err)
	}
}
