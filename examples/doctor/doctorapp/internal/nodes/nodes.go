// Package nodes says what a providerkit cloud-controller-manager would do to each Node, and whether it could run.
package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/check"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/cluster"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/provider"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/report"
	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/kube"
)

type diagnosis struct {
	*check.Run
	account string // --service-account
}

// Command returns "doctor nodes".
func Command(run *check.Run) *provider.Command {
	d := &diagnosis{Run: run}
	p := provider.New(run, &cobra.Command{
		Use:     "nodes [NAME...] --cloud-provider P --cloud-config FILE",
		Aliases: []string{"node"},
		Short:   "Show each Node's VM, and what a providerkit CCM would do to the Node",
		Long: "Show each Node's VM, and what a providerkit cloud-controller-manager would do to the Node.\n" +
			"Give it that controller's config file, flags and environment.",
		Example: "  doctor nodes --cloud-provider vsphere --cloud-config vsphere.conf --management-context capi",
	})
	p.Flags().StringVar(&d.account, "service-account", "", "The CCM's account, as namespace/name, if not that of the CCM that runs now.")
	p.RunE = d.Check(func(ctx context.Context, names []string) error { return d.checkNodes(ctx, p, names) })
	return p
}

func (d *diagnosis) checkNodes(ctx context.Context, p *provider.Command, names []string) error {
	set, err := p.Open()
	if err != nil {
		return err
	}
	c, err := d.Connect()
	if err != nil {
		return err
	}
	all, err := c.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing Nodes: %w", err)
	}
	nodes, err := pick(all.Items, names)
	if err != nil {
		return err
	}
	p.ShowRemarks(set.Remarks)
	d.checkJobs(ctx, p, c)
	if len(set.Drivers) == 0 {
		d.Show(report.Subject{Object: "Provider " + p.Provider, Summary: "its config file asks for no Nodes to be managed"})
		return nil
	}
	explainer, err := ccm.NewExplainer(set.Drivers, p.Opts, all.Items)
	if err != nil {
		return err
	}
	defer provider.LogOut(ctx, explainer.Close)
	machines, err := d.machinesOf(ctx, all.Items)
	if err != nil {
		d.Skip("providerIDs against Machines", err)
	}
	unpaired := unpairedMachines(machines, all.Items)

	actions := map[ccm.Action]int{}
	for i, node := range nodes {
		d.Progress.Say(fmt.Sprintf("Node %d of %d: %s", i+1, len(nodes), node.Name))
		x := explainer.Explain(ctx, node)
		if ctx.Err() != nil {
			return fmt.Errorf("interrupted after %d of %d Nodes", i, len(nodes))
		}
		actions[x.Action]++
		d.Show(describeNode(node, x))
		if x.Action == ccm.ActionUnknown {
			d.Skip("Node "+node.Name, errors.New(x.Message))
		}
		d.Findings = slices.Concat(d.Findings, nodeFindings(c.Location, node, x), nearMisses(node, x, unpaired))
	}
	if actions[ccm.ActionIgnore] == len(all.Items) {
		d.Find(report.Finding{
			Object: "Provider " + p.Provider, Reason: "NoNodes", Cause: "no Node is this provider's, so it would do nothing",
			Fix: "check that the context, --cloud-provider and the config file's scopes belong together",
		})
	}
	if err := d.checkControllers(ctx, p, c, all.Items); err != nil {
		d.Skip("whether the cloud-controller-manager can run", err)
	}
	d.Show(tally(actions, len(nodes)))
	return nil
}

// pick returns the named Nodes, or all.
func pick(all []corev1.Node, names []string) (nodes []*corev1.Node, err error) {
	if len(all) == 0 {
		return nil, errors.New("the cluster has no Nodes")
	}
	for _, name := range names {
		if !slices.ContainsFunc(all, func(n corev1.Node) bool { return n.Name == name }) {
			return nil, fmt.Errorf("there is no Node %q", name)
		}
	}
	for i := range all {
		if len(names) == 0 || slices.Contains(names, all[i].Name) {
			nodes = append(nodes, &all[i])
		}
	}
	return nodes, nil
}

var verdicts = map[ccm.Action]string{
	ccm.ActionNone:       "would not change",
	ccm.ActionInitialize: "would be initialised",
	ccm.ActionUpdate:     "would be updated",
	ccm.ActionHold:       "would be held",
	ccm.ActionDelete:     "would be DELETED",
	ccm.ActionIgnore:     "would be left to another provider",
	ccm.ActionUnknown:    "could not be looked up",
}

func tally(actions map[ccm.Action]int, total int) report.Subject {
	s := report.Subject{Object: "Summary", Summary: report.Count(total, "Node") + " under a providerkit CCM"}
	for _, a := range []ccm.Action{ccm.ActionNone, ccm.ActionInitialize, ccm.ActionUpdate, ccm.ActionHold, ccm.ActionDelete, ccm.ActionIgnore, ccm.ActionUnknown} {
		if actions[a] > 0 {
			s.Note("outcome", fmt.Sprint(actions[a], " ", verdicts[a]))
		}
	}
	return s
}

func describeNode(node *corev1.Node, x ccm.Explanation) report.Subject {
	s := report.Subject{Object: "Node " + node.Name, Summary: verdicts[x.Action]}
	if vm := x.VM; vm.Driver != "" {
		s.Note("VM", fmt.Sprintf("%s at %s, %s, matched by %s", vm.Instance.Name, vm.Driver, vm.Instance.State, vm.Evidence))
	} else {
		s.Note("providerID", cmp.Or(node.Spec.ProviderID, "none"))
	}
	for _, decision := range x.VM.Selection.Decisions {
		s.Note("address", decision.String())
	}
	for _, ch := range x.Changes {
		s.Note("change", describeChange(ch))
	}
	s.Note("reason", x.Reason)
	return s
}

func describeChange(ch ccm.Change) string {
	what := strings.TrimSpace(ch.Field + " " + ch.Key)
	switch {
	case ch.From == "":
		return fmt.Sprintf("+ %s: %s", what, ch.To)
	case ch.To == "":
		return fmt.Sprintf("- %s: %s", what, ch.From)
	}
	return fmt.Sprintf("~ %s: %s -> %s", what, ch.From, ch.To)
}

var holdFixes = map[string]string{
	"VMNotFound":      "if the VM exists, check the account's permissions and the config file's scopes",
	"VMNotReady":      "start the VM and its guest agent, or widen the config file's address rules",
	"AmbiguousVM":     "remove the copy of the VM, or give it an identity of its own",
	"DeletionSkipped": "delete the Node by hand, or let the CCM: drop --skip-node-deletion and SKIP_NODE_DELETION",
	"InvalidNodeIP":   "set the kubelet's --node-ip to one of the VM's addresses, or one of each family",

	string(instances.HoldMalformedID):      "correct the kubelet's --provider-id, then delete the Node and restart the kubelet",
	string(instances.HoldReadyNodeMissing): "let the account see every Node's VM, in the scopes of the config file",
}

func nodeFindings(at cluster.Location, node *corev1.Node, x ccm.Explanation) (found []report.Finding) {
	n := kube.Node(node)
	add := func(f report.Finding) {
		f.Object = "Node " + n.Name
		found = append(found, f)
	}
	switch x.Action {
	case ccm.ActionDelete:
		add(report.Finding{
			Reason: "WouldBeDeleted", Cause: x.Message,
			Fix: "if the VM exists, correct the config file's scopes before the CCM starts; if not, let the Node go",
		})
	case ccm.ActionHold:
		add(report.Finding{Reason: x.Reason, Cause: x.Message, Fix: cmp.Or(holdFixes[x.Reason], "if the VM is gone, wait or delete the Node; otherwise check the config file's scopes")})
	}

	switch id := x.VM.Instance.ProviderID; {
	case n.Initializing:
		add(stuckTaint(n, x.Action))
	case n.ProviderID == "":
		f := report.Finding{
			Reason: "ProviderIDMissing", Cause: "it has neither a providerID nor the init taint, so no CCM will ever give it one",
			Fix: "run its kubelet with --cloud-provider=external, and register it anew",
		}
		if !id.IsZero() {
			f.Fix = "set its VM's providerID, which cannot be changed later, and run its kubelet with --cloud-provider=external"
			f.Command = at.Kubectl("patch", "node", n.Name, "-p", fmt.Sprintf(`{"spec":{"providerID":%s}}`, report.JSONString(id.String())))
		}
		add(f)
	}

	// An addition harms nothing, but workloads and volumes may rely on what is there.
	var replaced []string
	for _, ch := range x.Changes {
		if !n.Initializing && ch.From != "" && (ch.Field == "addresses" || ch.Field == "label") {
			replaced = append(replaced, describeChange(ch)[len("~ "):])
		}
	}
	if len(replaced) > 0 {
		add(report.Finding{
			Reason: "WouldChange", Warning: true, Cause: "a providerkit CCM would replace or remove " + strings.Join(replaced, "; "),
			Fix: "if that is not wanted, adjust the config file or flags before the CCM starts",
		})
	}
	return found
}

func stuckTaint(n instances.Node, action ccm.Action) report.Finding {
	const joining = 2 * time.Minute
	age := time.Since(n.Created)
	f := report.Finding{
		Reason: "InitTaintStuck", Warning: age < joining,
		Cause: fmt.Sprintf("it still has the init taint, %s after it registered", duration.HumanDuration(age)),
		Fix:   "see that a CCM runs and can find the Node's VM",
	}
	switch action {
	case ccm.ActionInitialize:
		f.Cause += ", although its VM is ready"
		f.Fix = "start the CCM, or read its log: a providerkit CCM with this config would lift the taint"
	case ccm.ActionIgnore:
		f.Fix = "it is another provider's Node: see that its CCM runs"
	}
	return f
}
