package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/etcdclean/etcdkube"
)

// untimed outlasts any grace period or request.
const untimed = 24 * time.Hour

// sweeps plans a sweep now, and one after the failing members' grace period, which one look cannot see out.
func sweeps(p etcdclean.Planner, state etcdclean.State, machines []etcdclean.Machine) (now, later etcdclean.Step, err error) {
	if now, err = p.Sweep(state, machines); err != nil {
		return now, now, err
	}
	state.Members = slices.Clone(state.Members)
	for i := range state.Members {
		state.Members[i].FailingFor = untimed
	}
	later, err = p.Sweep(state, machines)
	return now, later, err
}

// controlPlane returns every machine that may own a member: the Nodes, and the Machines that have no Node.
func (d *doctor) controlPlane(ctx context.Context, f etcdFlags) ([]etcdclean.Machine, error) {
	c, err := d.connect(d.target)
	if err != nil {
		return nil, err
	}
	nodes, err := c.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing Nodes: %w", err)
	}
	name, namespace := f.capiCluster, d.namespace
	for _, node := range nodes.Items {
		name, namespace = cmp.Or(name, node.Annotations[clusterNameKey]), cmp.Or(namespace, node.Annotations[clusterNamespaceKey])
	}
	var machines []machine
	if name != "" {
		if machines, err = d.machines(ctx); err != nil {
			return nil, err
		}
	} else if d.separateManagement() {
		return nil, errors.New("no Node says which Cluster it belongs to; set --capi-cluster")
	}
	machines = slices.DeleteFunc(machines, func(m machine) bool { return namespace != "" && m.Namespace != namespace })
	all, err := etcdkube.Machines(etcdclean.Distribution(f.distribution), nodes.Items, name, machines)
	if err != nil {
		return nil, fmt.Errorf("%w; name the cluster that has them with --management-context", err)
	}
	return all, nil
}
