// Package e2e tests etcdclean and its clients on real etcd processes, and behind a real kube-apiserver.
package e2e
