// Package kubevirttest is a Harvester or KubeVirt host cluster for tests: a real kube-apiserver with
// minimal VirtualMachine and VirtualMachineInstance CRDs, and no hypervisor.
//
// [NewServer] starts etcd and kube-apiserver through envtest, which takes some seconds. To pay that
// once, pass the first Server's [Server.Admin] as [Options.APIServer] to the others: each gets a
// namespace and a service account of its own.
//
// Drivers connect as that account, which has only the rights that the scheme's own CCM ships with,
// through a proxy that counts and fails requests (see [Server.Faults]) and plays the guest agents.
// A Server is an [instancestest.Platform].
//
// To test a machine controller, add [NewHarvester]. It plays Harvester's and KubeVirt's controllers:
// the VMs that are created get PVCs, VMIs and addresses, and deletions come to an end.
package kubevirttest
