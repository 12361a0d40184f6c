package etcd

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
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/cluster"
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
func (d *diagnosis) controlPlane(ctx context.Context, f etcdFlags) ([]etcdclean.Machine, error) {
	c, err := d.Connect()
	if err != nil {
		return nil, err
	}
	nodes, err := c.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing Nodes: %w", err)
	}
	name, namespace := f.capiCluster, d.Namespace
	for _, node := range nodes.Items {
		name, namespace = cmp.Or(name, node.Annotations[cluster.ClusterNameKey]), cmp.Or(namespace, node.Annotations[cluster.ClusterNamespaceKey])
	}
	var machines []cluster.Machine
	if name != "" {
		if machines, err = d.Machines(ctx); err != nil {
			return nil, err
		}
	} else if d.SeparateManagement() {
		return nil, errors.New("no Node says which Cluster it belongs to; set --capi-cluster")
	}
	machines = slices.DeleteFunc(machines, func(m cluster.Machine) bool { return namespace != "" && m.Namespace != namespace })
	all, err := etcdkube.Machines(etcdclean.Distribution(f.distribution), nodes.Items, name, machines)
	if err != nil {
		return nil, fmt.Errorf("%w; name the cluster that has them with --management-context", err)
	}
	return all, nil
}
