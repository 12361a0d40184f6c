// Package ccm turns drivers into a cloud provider for Kubernetes' cloud-controller-manager.
//
// [New] returns a [Cloud], which is both a whole cloudprovider.Interface and its InstancesV2. Put the
// cloud provider that you already have in [Options.Base], and its load balancers and routes carry on
// while the Cloud takes over the Nodes. Package ccmapp wraps a Cloud in a complete binary, and
// package ccmtest runs one under the upstream controllers in a unit test.
//
// A Node is deleted only when the Inventory says that its VM is gone and a last read shows the Node
// unchanged. Nodes of other providers are left exactly as they are, at no cost. Whenever a Node is
// held or cannot be initialised, one event on the Node says why.
package ccm
