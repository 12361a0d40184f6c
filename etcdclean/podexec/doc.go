// Package podexec reaches etcd by running etcdctl in the cluster's etcd pods, for package etcdclean.
//
// It uses the certificates that are already in the pod, so it needs only the workload cluster's
// kubeconfig. Each member is asked from its own pod or, when that fails or is slow, from another
// etcd pod, so a member whose kubelet is down is still seen to be healthy. No shell is involved.
//
// k3s has no etcd pod; use package etcdclient there.
package podexec
