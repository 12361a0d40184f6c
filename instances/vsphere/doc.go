// Package vsphere is the [instances.Driver] for VMware vCenter, built on govmomi.
//
// One [Driver] serves one vCenter. Make it from a typed [Config], with a credentials callback or a
// client of your own, or let [LoadConfig] read cloud-provider-vsphere's vsphere.conf, which gives a
// Config for each vCenter. Then hand the drivers to an [instances.Inventory] or to package ccm.
//
// A Node's providerID is vsphere://<BIOS UUID>, and either byte order matches. Two VMs with one UUID
// are an error. A VM that is stopped, inaccessible, turned into a template or moved to another
// datacenter still exists. Zones and regions come from tags; while those cannot be read, new Nodes
// wait and all else goes on.
//
// A Cluster API provider that already has the VM's properties needs only [NICs].
// For tests, package vspheretest starts a simulated vCenter in one line.
package vsphere
