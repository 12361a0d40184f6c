package cloudinit

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/providerkit/providerkit/internal/limit"
	"github.com/providerkit/providerkit/internal/yamltree"
	"github.com/providerkit/providerkit/netconfig"
)

// NetworkVersion is a version of cloud-init's network-config. The zero value means [V1].
type NetworkVersion uint8

// The versions.
const (
	V1 NetworkVersion = 1 // every guest reads it
	V2 NetworkVersion = 2 // netplan's format
)

// RenderNetwork returns c as a network-config file. Its error joins every fault of c and everything that
// the version cannot express; the latter match [errors.ErrUnsupported].
func RenderNetwork(c netconfig.Config, version NetworkVersion) ([]byte, error) {
	tree, err := networkTree(c, version)
	if err != nil {
		return nil, err
	}
	out := yamltree.Document("", tree)
	if len(out) > limit.ConfigBytes {
		return nil, networkTooLarge()
	}
	return out, nil
}

func networkTooLarge() error {
	return &limit.Error{Name: "network-config size", Value: limit.ConfigBytes, Unit: "bytes"}
}

func networkTree(c netconfig.Config, version NetworkVersion) (*yamltree.Node, error) {
	render, gaps := renderV1, gapsInV1
	switch version {
	case 0, V1:
	case V2:
		render, gaps = renderV2, gapsInV2
	default:
		return nil, fmt.Errorf("there is no network-config version %d; want 1 or 2", version)
	}
	if len(c.Interfaces) == 0 {
		return nil, errors.New("the network config has no interfaces, so the guest would have no network")
	}
	faults := leaves(c.Validate())
	c = c.Canonical()
	for i, nic := range c.Interfaces {
		for _, g := range gaps(nic) {
			faults = append(faults, unsupported("Interfaces[%d].%s: network-config v%d cannot express %s for %q; remove it, or use the other version",
				i, g.field, max(version, V1), g.what, nic.Name))
		}
	}
	if len(faults) > 0 {
		return nil, errors.Join(faults...)
	}
	return render(bottomUp(c.Interfaces)), nil
}

// A gap is a setting that a version has no words for.
type gap struct{ field, what string }

// bottomUp orders interfaces so that each follows those that it is built on, as cloud-init expects.
func bottomUp(nics []netconfig.Interface) []netconfig.Interface {
	waiting := make(map[string]int, len(nics))
	for i, nic := range nics {
		waiting[nic.Name] = i
	}
	ordered := make([]netconfig.Interface, 0, len(nics))
	var add func(name string)
	add = func(name string) {
		if i, ok := waiting[name]; ok {
			delete(waiting, name)
			for _, lower := range nics[i].Lower() {
				add(lower)
			}
			ordered = append(ordered, nics[i])
		}
	}
	for _, nic := range nics {
		add(nic.Name)
	}
	return ordered
}

// A bondOption names one setting of a bond in both versions. It is either text or a number.
type bondOption struct {
	v1, v2 string
	text   func(*netconfig.Bond) *string
	number func(*netconfig.Bond) *uint32
	quoted NetworkVersion // the version whose schema wants the number as a string
}

var bondOptions = []bondOption{
	{v1: "bond-mode", v2: "mode", text: func(b *netconfig.Bond) *string { return &b.Mode }},
	{v1: "bond-primary", v2: "primary", text: func(b *netconfig.Bond) *string { return &b.Primary }},
	{v1: "bond-lacp_rate", v2: "lacp-rate", text: func(b *netconfig.Bond) *string { return &b.LACPRate }},
	{v1: "bond-xmit_hash_policy", v2: "transmit-hash-policy", text: func(b *netconfig.Bond) *string { return &b.HashPolicy }},
	{v1: "bond-min_links", v2: "min-links", number: func(b *netconfig.Bond) *uint32 { return &b.MinLinks }},
	{v1: "bond-miimon", v2: "mii-monitor-interval", number: func(b *netconfig.Bond) *uint32 { return &b.MIIMonitor }, quoted: V2},
	{v1: "bond-updelay", v2: "up-delay", number: func(b *netconfig.Bond) *uint32 { return &b.UpDelay }, quoted: V1},
	{v1: "bond-downdelay", v2: "down-delay", number: func(b *netconfig.Bond) *uint32 { return &b.DownDelay }},
}

// A bridgeOption names one number of a bridge in both versions.
type bridgeOption struct {
	v1, v2 string
	number func(*netconfig.Bridge) **uint32
}

var bridgeOptions = []bridgeOption{
	{"bridge_bridgeprio", "priority", func(b *netconfig.Bridge) **uint32 { return &b.Priority }},
	{"bridge_ageing", "ageing-time", func(b *netconfig.Bridge) **uint32 { return &b.AgeingTime }},
	{"bridge_fd", "forward-delay", func(b *netconfig.Bridge) **uint32 { return &b.ForwardDelay }},
	{"bridge_hello", "hello-time", func(b *netconfig.Bridge) **uint32 { return &b.HelloTime }},
	{"bridge_maxage", "max-age", func(b *netconfig.Bridge) **uint32 { return &b.MaxAge }},
	{"bridge_maxwait", "", func(b *netconfig.Bridge) **uint32 { return &b.MaxWait }},
}

func (v NetworkVersion) key(v1, v2 string) string {
	if v == V2 {
		return v2
	}
	return v1
}

func bondParams(b *netconfig.Bond, v NetworkVersion) *yamltree.Node {
	params := yamltree.NewMap()
	for _, o := range bondOptions {
		if o.text != nil {
			params.SetFilled(v.key(o.v1, o.v2), yamltree.String(*o.text(b)))
		} else if n := *o.number(b); n != 0 {
			value := yamltree.Int(n)
			if o.quoted == v {
				value = yamltree.String(value.Text)
			}
			params.Set(v.key(o.v1, o.v2), value)
		}
	}
	return params
}

func bridgeParams(b *netconfig.Bridge, v NetworkVersion) *yamltree.Node {
	params := yamltree.NewMap()
	for _, o := range bridgeOptions {
		if n := *o.number(b); n != nil {
			params.Set(v.key(o.v1, o.v2), yamltree.Int(*n))
		}
	}
	return params
}

func stringers[T fmt.Stringer](values []T) *yamltree.Node {
	list := yamltree.NewList()
	for _, v := range values {
		list.Items = append(list.Items, yamltree.String(v.String()))
	}
	return list
}

// via returns a route's gateway. Most renderers crash on a route without one, and all take zero for none.
func via(r netconfig.Route) *yamltree.Node {
	if r.Via.IsValid() {
		return yamltree.String(r.Via.String())
	}
	return yamltree.String(netip.PrefixFrom(r.To.Addr(), 0).Masked().Addr().String())
}

// plainDefault reports whether a gateway key says all that there is to say of r.
func plainDefault(r netconfig.Route) bool {
	return r.To.Bits() == 0 && r.Metric == 0 && r.Via.IsValid()
}

// sourceOf returns the index of the static address that r starts from, or -1.
func sourceOf(nic netconfig.Interface, r netconfig.Route) int {
	if i := slices.IndexFunc(nic.Addresses, func(p netip.Prefix) bool { return p.Contains(r.Via) }); i >= 0 {
		return i
	}
	return slices.IndexFunc(nic.Addresses, func(p netip.Prefix) bool { return p.Addr().Is4() == r.To.Addr().Is4() })
}
