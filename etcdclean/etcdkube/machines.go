package etcdkube

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/etcdclean"
)

// capiMachine is what every version of Cluster API's Machine has.
type capiMachine struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ClusterName string `json:"clusterName"`
	} `json:"spec"`
	Status struct {
		NodeRef struct {
			Name string `json:"name"`
		} `json:"nodeRef"`
		Addresses []corev1.NodeAddress `json:"addresses"`
	} `json:"status"`
}

// Machines returns every machine that may own a member, as a sweep needs them: the control-plane and
// etcd Nodes, and the control-plane Machines, which count before they have a Node and after.
//
// nodes are all of the workload cluster's. machines are Cluster API's in the Cluster's namespace, typed
// or unstructured. cluster is the Cluster's name, or "" for a cluster that has no Machines.
func Machines[M any](d etcdclean.Distribution, nodes []corev1.Node, cluster string, machines []M) ([]etcdclean.Machine, error) {
	var owners []capiMachine
	for i := range machines {
		var m capiMachine
		text, err := json.Marshal(&machines[i])
		if err == nil {
			err = json.Unmarshal(text, &m)
		}
		if err != nil {
			return nil, fmt.Errorf("etcdkube: reading a %T as a Machine: %w", machines[i], err)
		}
		if m.Spec.ClusterName == cluster && metav1.HasLabel(m.ObjectMeta, "cluster.x-k8s.io/control-plane") {
			owners = append(owners, m)
		}
	}
	if cluster != "" && len(owners) == 0 {
		// Without them, a machine that is joining would look like a stale member.
		return nil, fmt.Errorf("found no control-plane Machine of the Cluster %q", cluster)
	}

	var all []etcdclean.Machine
	for _, node := range nodes {
		hasRole := func(role string) bool { return metav1.HasLabel(node.ObjectMeta, "node-role.kubernetes.io/"+role) }
		addresses := node.Status.Addresses
		// kubeadm labels a Node only after its member has joined.
		if i := slices.IndexFunc(owners, func(m capiMachine) bool { return m.Status.NodeRef.Name == node.Name }); i >= 0 {
			addresses = slices.Concat(addresses, owners[i].Status.Addresses)
			owners = slices.Delete(owners, i, i+1)
		} else if !hasRole("control-plane") && !hasRole("etcd") && !hasRole("master") {
			continue
		}
		all = append(all, etcdclean.Machine{
			NodeName: node.Name, NodeCreated: node.CreationTimestamp.Time, Addresses: hosts(addresses),
			MemberName: node.Annotations["etcd."+string(d)+".cattle.io/node-name"],
		})
	}
	for _, m := range owners {
		all = append(all, etcdclean.Machine{NodeName: m.Status.NodeRef.Name, Addresses: hosts(m.Status.Addresses)})
	}
	return all, nil
}

func hosts(addresses []corev1.NodeAddress) (list []string) {
	for _, a := range addresses {
		if !slices.Contains(list, a.Address) {
			list = append(list, a.Address)
		}
	}
	return list
}
