// Package claims reserves addresses through Cluster API's IPAddressClaim, from any IPAM provider.
//
// A [Client] is an [ipam.Allocator], like an [ipam.Pool]. The difference is that another controller
// does the work, so both calls fail with [ipam.ErrPending] until it has: requeue, or watch the
// claims that the machine owns. Uniqueness is that provider's promise, not this package's.
//
// The owner's Name is the machine's "namespace/name", and the claim is named after it. With a UID,
// the machine is the claim's controlling owner. That reference is the fence, so it survives
// clusterctl move, and Kubernetes deletes the claim if a release is missed.
//
// It uses the dynamic client, and so leaves the choice of Cluster API version to its importer.
// It needs get, create and delete on ipaddressclaims, and get on ipaddresses.
//
// [Audit] finds stuck claims, leaks and addresses that were given twice.
package claims
