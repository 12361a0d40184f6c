package cluster

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Machines are Cluster API Machines.
var Machines = Resource{Group: "cluster.x-k8s.io", Name: "machines", Versions: []string{"v1beta2", "v1beta1"}}

// The keys by which Cluster API says which Cluster an object belongs to.
const (
	ClusterNameKey      = "cluster.x-k8s.io/cluster-name" // a label of Machines, and an annotation of Nodes
	ClusterNamespaceKey = "cluster.x-k8s.io/cluster-namespace"
)

type nameRef struct {
	Name string `json:"name"`
}

// A Machine is what every version of a Cluster API Machine has.
type Machine struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ClusterName       string  `json:"clusterName"`
		ProviderID        string  `json:"providerID"`
		InfrastructureRef nameRef `json:"infrastructureRef"`
	} `json:"spec"`
	Status struct {
		NodeRef   nameRef              `json:"nodeRef"`
		Addresses []corev1.NodeAddress `json:"addresses"`
	} `json:"status"`
}
