// Package e2e holds the tests that need kube-apiserver, etcd or a guest. It is a module of its own,
// so that what they need stays out of the library's go.mod. The tests of a package share their servers.
package e2e
