// Package instances finds the VM behind a Kubernetes Node, and decides when that VM is truly gone.
//
// A [Driver] speaks to one endpoint of one platform. It translates replies into [Instance] values
// and searches without a cache, and that is all. The [Inventory] does the rest, once for every
// platform: it routes a [Node] to its drivers, chooses between bulk and direct reads, caches and
// shares them, bounds the wait, matches, and applies the address policy.
//
// A lookup ends in one of three ways:
//
//   - found: no error;
//   - proved absent: [ErrAbsent];
//   - unknown: any other error. An outage, a bad login and a miss by name are all unknown.
//
// One proof is still not enough to delete a Node. [Inventory.Gone] wants two, some seconds apart,
// and a witness that the account can still see where the VM last was: another Node's VM there, or
// the platform's own word. Proofs are made in rounds, which all the waiting Nodes share.
//
// Package ccm turns an Inventory into a cloud-controller-manager, and package instancestest has a
// fake driver and the conformance suite for a new one.
package instances
