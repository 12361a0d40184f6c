// Package nodeinit initialises a workload cluster's Node from the management cluster.
//
// A new Node carries a taint that only a cloud provider lifts. If the cloud-controller-manager needs the
// cluster's network, and the network's Pods wait for that taint, neither ever starts. A Cluster API
// provider already knows the VM, so it can break the circle: [Initialize] gives the Node its providerID
// and lifts the taint.
//
// Call it on every reconcile until the [Result] is done. It needs get, list and patch on Nodes, and
// patch on nodes/status. Upstream sets topology labels only while the taint is on,
// so either ask for them here or run package ccm, which fills in what an initialised Node lacks.
package nodeinit
