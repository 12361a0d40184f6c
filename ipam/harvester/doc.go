// Package harvester keeps an [ipam.Pool] in a Harvester IPPool (loadbalancer.harvesterhci.io/v1beta1).
//
// It is safe beside Harvester's own controller. Every write is a merge patch against a
// resourceVersion that names only the entries it changes, the cursor and the counters. Entries
// that others made, such as "namespace/name" for a machine or load balancer, are honoured as they are.
//
// An IPPool has no place for times. So a cool-down is refused, and Reclaim needs two sightings.
//
// Reserve and Release need get and patch on ippools. [Store.Ensure] needs create too,
// [Store.DeleteIfEmpty] delete, and [List] list. [Survey] and [Store.Gone] list the kinds that they name.
package harvester
