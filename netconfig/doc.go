// Package netconfig describes a machine's network: the NICs seen, the addresses that its Node gets,
// and the configuration wanted.
//
// A platform reports each [NIC] of a machine, with every address that the guest happens to hold: link-local
// ones, a control plane's virtual IP, autoconfigured extras. A [Policy] declares which of them belong
// on the Node, and [Policy.Select] applies it. The result is stable from one call to the next, and
// says of each address why it was kept or dropped.
//
// A [Config] is the network that a new machine should have: NICs, bonds, VLANs and bridges, with their
// addresses, routes and DNS. [Static], [ParseStatic] and [Dynamic] make the usual ones, [Config.Validate]
// reports every fault at once, and package cloudinit renders and reads them.
package netconfig
