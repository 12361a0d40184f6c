// Package providerkit holds the hard parts of a Kubernetes cloud-controller-manager (CCM) or Cluster API
// provider. It exports nothing itself: import the package that does your job, and delete your own copy.
//
// For a CCM:
//
//   - [github.com/providerkit/providerkit/instances] finds a Node's VM through a driver, and proves when it is gone.
//   - [github.com/providerkit/providerkit/instances/ccm] makes a whole cloud provider of that.
//   - [github.com/providerkit/providerkit/instances/driverkit] has what a new driver needs.
//
// For a Cluster API provider:
//
//   - [github.com/providerkit/providerkit/ipam] reserves addresses from pools.
//   - [github.com/providerkit/providerkit/cloudinit] renders boot data.
//   - [github.com/providerkit/providerkit/instances/provision] creates and destroys VMs.
//   - [github.com/providerkit/providerkit/instances/nodeinit] initialises a Node from the management cluster.
//   - [github.com/providerkit/providerkit/etcdclean] removes an etcd member and keeps quorum.
//
// Both use the small value packages providerid, netconfig and version.
//
// Everywhere, a constructor does no I/O, a zero option takes a safe default, and logs go to the context's
// logr.Logger. The manual is in the docs folder: start with move-a-provider.md, swap-your-ccm.md or
// writing-a-driver.md.
package providerkit
