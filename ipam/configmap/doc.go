// Package configmap keeps an [ipam.Pool] in ConfigMaps, so that any cluster will do and there is
// no CRD to install. It records UIDs and times, and has room for a whole /16 and more.
//
// Create a pool with [Store.Apply], or with kubectl:
//
//	apiVersion: v1
//	kind: ConfigMap
//	metadata:
//	  name: workers
//	  labels: {ipam.providerkit/pool: "true"}
//	data:
//	  format: ipam.providerkit/v2
//	  spec: |
//	    ranges:
//	      - {subnet: 192.0.2.0/24, gateway: 192.0.2.1}
//
// That manifest may be edited, replaced, or deleted and made again while the pool is in use.
// The leases are in ConfigMaps that the store makes, labelled ipam.providerkit/leases-of=workers:
//
//   - The head, workers.leases, has the latest changes. Every commit is one update of it.
//   - Each page, workers.leases.N, has the older entries of a block of addresses.
//
// When the head has grown, the next commit first copies its entries to their pages, and then drops
// them from it. The head overrides the pages, so a copy that is cut short changes nothing.
//
// A pool in format 1 has its leases in the manifest. The first write moves them.
//
// The store needs get, list, create and update on the ConfigMaps of the pool's namespace.
package configmap
