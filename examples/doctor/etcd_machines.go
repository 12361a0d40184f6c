package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/etcdclean"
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
	var all []etcdclean.Machine
	name, namespace := f.capiCluster, d.namespace
	for _, node := range nodes.Items {
		name, namespace = cmp.Or(name, node.Annotations[clusterNameKey]), cmp.Or(namespace, node.Annotations[clusterNamespaceKey])
		hasRole := func(role string) bool { return metav1.HasLabel(node.ObjectMeta, "node-role.kubernetes.io/"+role) }
		if hasRole("control-plane") || hasRole("etcd") || hasRole("master") {
			all = append(all, etcdclean.Machine{
				NodeName: node.Name, NodeCreated: node.CreationTimestamp.Time, Addresses: hosts(node.Status.Addresses),
				MemberName: node.Annotations["etcd."+f.distribution+".cattle.io/node-name"],
			})
		}
	}
	if name == "" && d.separateManagement() {
		return nil, errors.New("no Node says which Cluster it belongs to; set --capi-cluster")
	} else if name == "" {
		return all, nil
	}

	machines, err := d.machines(ctx)
	if err != nil {
		return nil, err
	}
	machines = slices.DeleteFunc(machines, func(m machine) bool {
		return m.Spec.ClusterName != name || (namespace != "" && m.Namespace != namespace) || !metav1.HasLabel(m.ObjectMeta, controlPlaneLabel)
	})
	if len(machines) == 0 {
		// Without them, a machine that is joining would look like a stale member.
		return nil, fmt.Errorf("found no control-plane Machine of the Cluster %q; name the cluster that has them with --management-context", name)
	}
	for _, m := range machines {
		if node := m.Status.NodeRef.Name; !slices.ContainsFunc(all, func(o etcdclean.Machine) bool { return node != "" && o.NodeName == node }) {
			all = append(all, etcdclean.Machine{NodeName: node, Addresses: hosts(m.Status.Addresses)})
		}
	}
	return all, nil
}

func hosts(addresses []corev1.NodeAddress) (list []string) {
	for _, a := range addresses {
		list = append(list, a.Address)
	}
	return list
}
