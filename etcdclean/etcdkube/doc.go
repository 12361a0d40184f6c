// Package etcdkube is what a Cluster API provider needs around package etcdclean.
//
// [Cleaners] keeps one Cleaner for each cluster. [Remove] takes a machine's member away, and keeps the
// outcome in a condition. [Machines] makes a sweep's list from Nodes and Machines. The package does not
// import Cluster API, so it suits any version.
package etcdkube
