// Package netconfig describes a machine's network: the NICs seen, and the addresses that its Node gets.
//
// A platform reports a machine's [NIC]s, with every address that the guest happens to hold: link-local
// ones, a control plane's virtual IP, autoconfigured extras. A [Policy] declares which of them belong
// on the Node, and [Policy.Select] applies it. The result is stable from one call to the next, and
// says of each address why it was kept or dropped.
package netconfig
