// Package vsphereprovision clones, starts and destroys vSphere VMs for package provision.
//
// [New] joins a driver, whose session it shares, to a [Spec]. The template is cloned powered off, the boot
// data goes into guestinfo once the MACs are known, and the VM is powered on. No pass waits for a task.
//
// The clone call itself writes the owner mark, into extraConfig and the instance UUID. So the VM is found
// again however it is renamed or moved, and an operator's copy of it is not mistaken for it.
package vsphereprovision
