package netconfig

import (
	"fmt"
	"net/netip"
	"strings"
)

// A NIC is a network interface as the platform reports it. A machine's NICs are listed in device order.
type NIC struct {
	Name      string // the platform's name for the device, if it has one
	MAC       string // lower case, with colons
	Network   string // port group, subnet or network attachment
	Addresses []Address

	// Ignored, if set, says why no address of this NIC can serve a Node,
	// such as "it is a device that the guest made".
	Ignored string
}

// An Address is one IP address on a [NIC].
type Address struct {
	IP        netip.Addr
	Origin    Origin
	Secondary bool // the platform ranks it below the NIC's primary address
	Public    bool // the platform maps it to the NIC from outside, so it can only be external

	// Ignored, if set, says why the address cannot serve a Node, such as "it is a duplicate".
	Ignored string
}

// IsAutoconfigured reports whether the guest made the address up: by its Origin, or by its EUI-64 form.
func (a Address) IsAutoconfigured() bool {
	b := a.IP.As16()
	eui64 := a.IP.Is6() && b[11] == 0xff && b[12] == 0xfe
	return a.Origin == Autoconfigured || (a.Origin == Learned && eui64)
}

// Origin is how a NIC came by an address.
type Origin uint8

// The origins. Assigned addresses rank first and autoconfigured ones last.
const (
	Learned        Origin = iota // seen in the guest or on the wire
	Assigned                     // given by the platform or by static configuration
	Autoconfigured               // made up by the guest; EUI-64 addresses are recognised without it
)

// Family is an IP address family.
type Family uint8

// The families.
const (
	IPv4 Family = 4
	IPv6 Family = 6
)

// FamilyOf returns the family of ip. An IPv4-mapped address is IPv4.
func FamilyOf(ip netip.Addr) Family {
	if ip.Unmap().Is4() {
		return IPv4
	}
	return IPv6
}

// ParseFamily reads "ipv4" or "ipv6", in any case.
func ParseFamily(s string) (Family, error) {
	switch strings.ToLower(strings.TrimSpace(s)) {
	case "ipv4":
		return IPv4, nil
	case "ipv6":
		return IPv6, nil
	}
	return 0, fmt.Errorf("%q is not an IP family; want ipv4 or ipv6", s)
}

func (f Family) String() string { return fmt.Sprintf("IPv%d", uint8(f)) }
