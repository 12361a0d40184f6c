// Package ipam reserves addresses from pools, so that none is issued twice and none is leaked.
//
// A [Pool] holds the logic, over a [Store] that only commits a change against a version.
// [NewMemoryStore] needs nothing; the harvester and configmap packages keep a pool in Kubernetes.
// A [Chain] is an ordered list of pools. Both are an [Allocator], as is the claims package's client
// for Cluster API's IPAddressClaim, so a controller can support all of them with one code path:
//
//   - Call Reserve on every pass. It returns the same [Lease] each time, so nothing need be saved.
//   - Put [Reason] and the error's text in a condition. [ErrPending] means call again later.
//   - Once the machine is gone, call Release until it returns nil, and then drop the finalizer.
//     Do so even if Reserve never succeeded: its reply may have been lost.
//
// Any number of processes may write to one pool. Within a process, calls that overlap share one
// write if they share a Pool, which a [Cache] sees to. An answer that writes nothing rests on a fresh read.
//
// [Pool.Audit] and [Chain.Audit] report leaks, double use, drifted counters and overlaps without
// writing. [Pool.Reclaim] frees what the caller confirms is gone.
package ipam
