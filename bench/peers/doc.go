// Package peers times ipam beside go-ipam, whereabouts and host-local, in one run.
// It is a module of its own, so that their dependencies reach no other.
//
//	go test -run '^$' -bench . -timeout 30m
//
// The x-providerkit metric is a peer's time over ours, and x-empty is our time over ours on an empty pool.
// Filling a /20 with host-local takes minutes; -short leaves that out.
package peers
