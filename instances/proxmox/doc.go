// Package proxmox is the [instances.Driver] for one Proxmox VE cluster, of version 8 or 9. It only reads.
//
// Give [New] a [Config], or one of those that [LoadConfig] reads from the Proxmox
// cloud-controller-manager's file. Package proxmoxtest is a cluster to test against.
//
// Proxmox leaves out of its listing the VMs that the account may not see, and gives a freed VMID to the
// next VM. So a VM counts as gone only if the cluster has quorum, and its VMID is free or is another
// machine's, and no other VM has its UUID.
package proxmox
