// Package vsphere measures the vSphere driver on govmomi's simulator: four clusters of three hosts,
// with a region tag on the datacenter and a zone tag on each cluster.
//
// The tests assert requests, bytes and memory. The benchmarks give times, at 20 ms a request:
//
//	go test ./vsphere -run '^$' -bench . -benchtime 1x -timeout 0
//
// The baseline takes about a quarter of an hour for 1,000 Nodes; -short leaves that size out.
package vsphere
