package powervstest

import (
	"crypto/sha256"
	"net/netip"

	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/providerid"
)

// The replies are spelled out here, and not taken from the SDK, so that its decoding is under test too.

type wireToken struct {
	Token      string `json:"access_token"`
	Type       string `json:"token_type"`
	ExpiresIn  int64  `json:"expires_in"`
	Expiration int64  `json:"expiration"`
}

type wireResources struct {
	Count     int            `json:"rows_count"`
	Next      *string        `json:"next_url"`
	Resources []wireResource `json:"resources"`
}

type wireResource struct {
	GUID  string `json:"guid"`
	CRN   string `json:"crn"`
	Name  string `json:"name"`
	Zone  string `json:"region_id"`
	State string `json:"state"`
}

type wireWorkspace struct {
	ID           string            `json:"id"`
	Name         string            `json:"name"`
	Status       string            `json:"status"`
	Type         string            `json:"type"`
	Location     map[string]string `json:"location"`
	Capabilities map[string]bool   `json:"capabilities"`
}

type wireVM struct {
	ID        string        `json:"pvmInstanceID"`
	Href      string        `json:"href"`
	Name      string        `json:"serverName"`
	Status    string        `json:"status"`
	SysType   string        `json:"sysType"`
	Networks  []wireAddress `json:"networks"`
	Addresses []wireAddress `json:"addresses"`
}

type wireAddress struct {
	IPAddress   netip.Addr `json:"ipAddress,omitzero"`
	IP          netip.Addr `json:"ip,omitzero"`
	ExternalIP  netip.Addr `json:"externalIP,omitzero"`
	MAC         string     `json:"macAddress"`
	NetworkID   string     `json:"networkID"`
	NetworkName string     `json:"networkName"`
	Type        string     `json:"type"`
	Version     int        `json:"version,omitzero"`
}

type wireDHCP struct {
	ID      string            `json:"id"`
	Status  string            `json:"status"`
	Network map[string]string `json:"network"`
	Leases  []wireLease       `json:"leases,omitzero"`
}

type wireLease struct {
	IP  netip.Addr `json:"instanceIP"`
	MAC string     `json:"instanceMacAddress"`
}

func (vm *VM) wire(workspace string) wireVM {
	entries := []wireAddress{}
	for _, nic := range vm.NICs {
		entry := wireAddress{ExternalIP: nic.ExternalIP, MAC: nic.MAC, NetworkID: guidOf("network", nic.Network), NetworkName: nic.Network, Type: "fixed"}
		if nic.DHCP {
			entry.Type, nic.IPs = "dynamic", nil
		}
		if len(nic.IPs) == 0 {
			entries = append(entries, entry)
		}
		for _, ip := range nic.IPs {
			entry.IPAddress, entry.IP, entry.Version = ip, ip, int(netconfig.FamilyOf(ip))
			entries = append(entries, entry)
			entry.ExternalIP = netip.Addr{}
		}
	}
	return wireVM{
		ID: vm.ID, Href: "/pcloud/v1/cloud-instances/" + workspace + "/pvm-instances/" + vm.ID,
		Name: vm.Name, Status: vm.Status, SysType: vm.SysType, Networks: entries, Addresses: entries,
	}
}

func dhcpServerOf(network string) wireDHCP {
	return wireDHCP{ID: guidOf("dhcp", network), Status: "ACTIVE", Network: map[string]string{"id": guidOf("network", network), "name": network}}
}

func leasesOn(network string, vms []*VM) []wireLease {
	leases := []wireLease{}
	for _, vm := range vms {
		for _, nic := range vm.NICs {
			if !nic.DHCP || nic.Network != network {
				continue
			}
			for _, ip := range nic.IPs {
				leases = append(leases, wireLease{IP: ip, MAC: nic.MAC})
			}
		}
	}
	return leases
}

func guidOf(kind, name string) string {
	sum := sha256.Sum256([]byte(kind + "/" + name))
	return providerid.UUID(sum[:16]).String()
}
