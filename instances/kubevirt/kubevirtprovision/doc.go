// Package kubevirtprovision provisions machines on Harvester, and explains why a VM there is stuck.
//
// [New] turns a [Config] and a [Spec] into a [provision.Provisioner]. It makes a cloud-init Secret and
// a VirtualMachine, from which Harvester makes the disks' PVCs. All three bear the machine's owner
// mark. Deletion removes what bears the mark or came with an adopted VM, and nothing that another VM
// uses. The providerIDs and addresses are those that package kubevirt gives a Node.
//
// [Explain] only reads, and works on any VM. Its findings have the same reasons as the conditions.
//
// Package kubevirttest has a simulated Harvester to test against.
package kubevirtprovision
