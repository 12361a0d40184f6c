// Package kube translates between Kubernetes and package instances.
//
// [Node] turns a Kubernetes Node into a question for an Inventory. [Addresses], [TopologyLabels] and
// [LabelValue] turn the answer into what a Node holds. [Secrets] lets drivers read the Secrets and
// ConfigMaps that their config files name. [WorkloadConfig] takes a Cluster API provider from the
// management cluster to a workload cluster.
package kube
