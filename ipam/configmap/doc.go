// Package configmap keeps an [ipam.Pool] in a ConfigMap, so that any cluster will do and there is
// no CRD to install. It records UIDs and times, and has room for at least 5,000 owners.
//
// Create a pool with [Store.Apply], or with kubectl:
//
//	apiVersion: v1
//	kind: ConfigMap
//	metadata:
//	  name: workers
//	  labels: {ipam.providerkit/pool: "true"}
//	data:
//	  format: ipam.providerkit/v1
//	  spec: |
//	    ranges:
//	      - {subnet: 192.0.2.0/24, gateway: 192.0.2.1}
//
// The spec may be edited while the pool is in use. The store writes the keys held, freed and last,
// and keeps all else. It refuses a format that it does not know.
//
// Reserve and Release need get and update on the ConfigMap. Apply needs create too, and [List] list.
package configmap
