// Package kubevirt is the [instances.Driver] for Nodes that run on KubeVirt VMs, Harvester's included.
//
// One [Driver] reads one namespace of the host cluster, under one of two schemes:
//
//   - harvester://<VM UID>, where a VM that replaces another of the same name is another instance.
//     A value that is not a UUID is a VM's name. [LoadHarvesterConfig] reads that CCM's file and flags.
//   - kubevirt://<VM name>. [LoadKubeVirtConfig] reads that CCM's file.
//
// Give the [Config] from either, or one of your own, to [New], and the driver to [instances.NewInventory].
// The roles that the two CCMs ship are enough.
//
// Existence comes from the VirtualMachine, so a stopped VM exists. Addresses come from the
// VirtualMachineInstance (VMI). A missing CRD, and a namespace in which no VM has been seen, are
// errors, never absence.
//
// A Cluster API provider that already holds a VMI needs only [NICs]. Package kubevirttest runs the
// driver against a real API server.
package kubevirt
