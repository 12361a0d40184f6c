// Package etcdclient reaches etcd over gRPC, for package etcdclean.
//
// [New] connects directly. It suits k3s, external etcd, and any controller with a route to the
// members' client URLs. [NewPortForward] goes through the workload cluster's API server to its etcd
// pods, with a short-lived certificate that it signs with the etcd CA's key.
//
// A [Client] holds no connection between calls, so there is nothing to close.
package etcdclient
