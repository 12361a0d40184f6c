package instancestest

import (
	"net/netip"

	"github.com/providerkit/providerkit/instances"
)

// A Platform is a simulated platform, as the conformance suite needs it.
type Platform interface {
	// NewDriver returns a new driver for the platform, not yet logged in. Its retries should be quick.
	NewDriver() (instances.Driver, error)

	// AddVM makes a running VM whose first NIC holds ips. It returns the VM's Node: its Name, the
	// SystemUUID that its kubelet would report, and the ProviderID that it should get.
	AddVM(name string, ips ...netip.Addr) (instances.Node, error)
	// SetIPs replaces a VM's addresses. With none, it is as if its guest agent had stopped.
	SetIPs(name string, ips ...netip.Addr) error
	StopVM(name string) error
	DestroyVM(name string) error

	// Faults returns what stands in front of every request.
	Faults() *Faults
}

// A TokenPlatform is a [Platform] whose drivers present credentials. The suite then tests rotation and rejection too.
type TokenPlatform interface {
	Platform

	// SetPasswords sets the password or key that the platform accepts, and the one that its
	// drivers' credentials callbacks return. It ends no session.
	SetPasswords(accepted, presented string)
}

// A LoginPlatform is a [TokenPlatform] whose drivers log in. The suite then also counts their logins and sessions.
type LoginPlatform interface {
	TokenPlatform

	// Logins returns how many times a password has been presented, rightly or not, and how many
	// sessions are open. A platform that has no logout reports none as open.
	Logins() (attempts, open int)
}
