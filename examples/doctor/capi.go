package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	capiMachines = customResource{"cluster.x-k8s.io", "machines", []string{"v1beta2", "v1beta1"}}
	capiClusters = customResource{"cluster.x-k8s.io", "clusters", []string{"v1beta2", "v1beta1"}}
)

const (
	clusterNameKey      = "cluster.x-k8s.io/cluster-name" // a label of Machines, and an annotation of Nodes
	clusterNamespaceKey = "cluster.x-k8s.io/cluster-namespace"
)

// An object is any resource whose name is enough.
type object struct {
	metav1.ObjectMeta `json:"metadata"`
}

type nameRef struct {
	Name string `json:"name"`
}

type machine struct {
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

// machines returns none for a cluster without Cluster API, unless the flags call it a management cluster.
func (d *doctor) machines(ctx context.Context) ([]machine, error) {
	management, err := d.connectManagement()
	if err != nil {
		return nil, err
	}
	if d.separateManagement() {
		return list[machine](ctx, management, capiMachines, d.namespace)
	}
	return listIfServed[machine](ctx, management, capiMachines, d.namespace)
}
