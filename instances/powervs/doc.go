// Package powervs is the [instances.Driver] for one workspace of IBM Power Virtual Server.
//
// Fill in a [Config], or read the file of IBM's cloud-controller-manager with [LoadConfig]. Then give
// the result of [New] to an [instances.Inventory].
//
// A call to PowerVS takes seconds, and its list of VMs has no pages. So one list serves every Node, and
// a list that lacks a VM is the proof that it is gone. Where a NIC shows no address, the driver looks
// in the leases of its network's DHCP server. If those cannot be read, the VM is still found, and its
// Node keeps the addresses that it has.
//
// A Cluster API provider that already holds the SDK's models needs only [NICs].
// Package powervstest serves IBM's APIs on loopback, for tests.
package powervs
