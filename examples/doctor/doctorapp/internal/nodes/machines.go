package nodes

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/cluster"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/report"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/providerid"
)

// machinesOf returns the Machines to compare with the Nodes. To see none is an error if there should be some.
func (d *diagnosis) machinesOf(ctx context.Context, nodes []corev1.Node) ([]cluster.Machine, error) {
	machines, err := d.Machines(ctx)
	if err != nil || len(machines) > 0 {
		return machines, err
	}
	// Cluster API annotates a Node once it has paired it.
	paired := func(n corev1.Node) bool { return n.Annotations[cluster.ClusterNameKey] != "" }
	switch {
	case d.SeparateManagement():
		return nil, errors.New("found no Machine in the management cluster; check its context, and -n")
	case slices.ContainsFunc(nodes, paired) && slices.ContainsFunc(nodes, func(n corev1.Node) bool { return !paired(n) }):
		return nil, errors.New("only some Nodes are paired with Machines, and none was found here; name the cluster that has them with --management-context")
	}
	d.Show(report.Subject{Object: "Machines", Summary: "none here, so no providerID was compared; see --management-context"})
	return nil, nil
}

// unpairedMachines are those whose providerID no Node has. They need not be this cluster's:
// another cluster's is no near miss of anything here.
func unpairedMachines(machines []cluster.Machine, nodes []corev1.Node) []cluster.Machine {
	taken := map[string]bool{"": true}
	for _, node := range nodes {
		taken[node.Spec.ProviderID] = true
	}
	return slices.DeleteFunc(machines, func(m cluster.Machine) bool {
		// One with a nodeRef has been paired, here or elsewhere.
		return taken[m.Spec.ProviderID] || (m.Status.NodeRef.Name != "" && !slices.ContainsFunc(nodes, func(n corev1.Node) bool { return n.Name == m.Status.NodeRef.Name }))
	})
}

func nearMisses(node *corev1.Node, x ccm.Explanation, unpaired []cluster.Machine) (found []report.Finding) {
	// What does not parse is zero, and so no near miss.
	id, _ := providerid.Parse(node.Spec.ProviderID)
	has := "has"
	if node.Spec.ProviderID == "" {
		id, has = x.VM.Instance.ProviderID, "would get"
	}
	for _, m := range unpaired {
		theirs, _ := providerid.Parse(m.Spec.ProviderID)
		if how, near := providerid.NearMiss(id, theirs); near {
			found = append(found, report.Finding{
				Object: "Node " + node.Name, Reason: "ProviderIDNearMiss",
				Cause: fmt.Sprintf("it %s the providerID %q, and Machine %s has %q; %s, so Cluster API will never pair them", has, id, cluster.Key(m.ObjectMeta), theirs, how),
				Fix:   "make the kubelet's --provider-id and the infrastructure provider agree, then replace the Machine",
			})
		}
	}
	return found
}
