package ccm_test

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/instancestest"
)

// Each case is explained first, and then given to the upstream controllers, which must do just that.
func TestExplainForetellsTheControllers(t *testing.T) {
	fresh := func(_ *rig, n *corev1.Node) {
		n.Spec = corev1.NodeSpec{Taints: []corev1.Taint{{Key: cloudapi.TaintExternalCloudProvider, Effect: corev1.TaintEffectNoSchedule}}}
		n.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: "kubelet-name"}}
		n.Labels = map[string]string{corev1.LabelTopologyZone: "stale"}
	}
	notReady := func(_ *rig, n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionUnknown }
	destroy := func(r *rig, n *corev1.Node) { r.must(r.fake.DestroyVM(n.Name)) }
	stop := func(r *rig, n *corev1.Node) { r.must(r.fake.StopVM(n.Name)) }
	move := func(r *rig, n *corev1.Node) {
		r.must(r.fake.Update(n.Name, func(in *instances.Instance) { in.Zone = "Rack 2" }))
	}
	id := func(s string) func(*rig, *corev1.Node) { return func(_ *rig, n *corev1.Node) { n.Spec.ProviderID = s } }
	extra := func(instances.Instance) map[string]string {
		return map[string]string{"example.com/tier": "gold", "node-role.kubernetes.io/worker": ""}
	}
	type edits = []func(*rig, *corev1.Node)

	for name, tc := range map[string]struct {
		opts   ccm.Options
		edits  edits
		action ccm.Action
		reason string
	}{
		"settled":      {action: ccm.ActionNone},
		"new":          {opts: ccm.Options{ExtraLabels: extra}, edits: edits{fresh}, action: ccm.ActionInitialize},
		"extra labels": {opts: ccm.Options{ExtraLabels: extra}, action: ccm.ActionUpdate},
		"moved":        {edits: edits{move}, action: ccm.ActionNone},
		"moved, sync":  {opts: ccm.Options{SyncTopology: true}, edits: edits{move}, action: ccm.ActionUpdate},
		"readdressed": {action: ccm.ActionUpdate, edits: edits{func(r *rig, n *corev1.Node) {
			r.must(r.fake.SetIPs(n.Name, netip.MustParseAddr("192.0.2.99")))
		}}},
		"no address": {action: ccm.ActionHold, reason: "VMNotReady", edits: edits{fresh, func(r *rig, n *corev1.Node) { r.must(r.fake.SetIPs(n.Name)) }}},
		"bad node IP": {action: ccm.ActionHold, reason: "InvalidNodeIP", edits: edits{fresh, func(_ *rig, n *corev1.Node) {
			n.Annotations = map[string]string{cloudapi.AnnotationAlphaProvidedIPAddr: "eth0"}
		}}},
		"never tainted":  {edits: edits{id("")}, action: ccm.ActionNone},
		"stopped":        {edits: edits{stop, notReady}, action: ccm.ActionUpdate},
		"gone":           {edits: edits{destroy, notReady}, action: ccm.ActionDelete, reason: "DeletingNode"},
		"gone, reported": {opts: ccm.Options{SkipNodeDeletion: true}, edits: edits{destroy, notReady}, action: ccm.ActionHold, reason: "DeletionSkipped"},
		"gone but Ready": {edits: edits{destroy}, action: ccm.ActionHold, reason: "VMNotFound"},
		"gone, and so is a Ready Node": {action: ccm.ActionHold, reason: "ReadyNodeMissing", edits: edits{destroy, notReady, func(r *rig, _ *corev1.Node) {
			r.must(r.fake.DestroyVM("witness"))
		}}},
		"foreign":   {edits: edits{id("aws:///i-1"), notReady}, action: ccm.ActionIgnore},
		"malformed": {edits: edits{id("fake://"), notReady}, action: ccm.ActionHold, reason: "MalformedProviderID"},
		"outage": {action: ccm.ActionUnknown, reason: "PlatformError", edits: edits{destroy, notReady, func(r *rig, _ *corev1.Node) {
			r.fake.Faults().Fail(instancestest.Fault("outage"))
		}}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := &rig{T: t, fake: instancestest.NewFake(instances.Info{ComparableUUID: true, Hostname: instances.HostnameNone}), cluster: ccmtest.NewCluster()}
				r.client = r.cluster.Client.(*fake.Clientset)
				nodes := []corev1.Node{*r.settled("subject"), *r.settled("witness")}
				node := &nodes[0]
				for _, edit := range tc.edits {
					edit(r, node)
				}
				before := node.DeepCopy()

				explainer, err := ccm.NewExplainer([]instances.Driver{r.fake}, tc.opts, nodes)
				r.must(err)
				got := explainer.Explain(t.Context(), node)
				r.must(explainer.Close(t.Context()))
				if got.Action != tc.action || got.Reason != tc.reason {
					t.Errorf("got %+v, want %s %s", got, tc.action, tc.reason)
				}
				if diff := cmp.Diff(before, node); diff != "" {
					t.Errorf("Explain changed the Node:\n%s", diff)
				}

				r.runControllers(tc.opts, nodes)
				after := r.node(node.Name)
				if deleted := after == nil; deleted != (got.Action == ccm.ActionDelete) {
					t.Fatalf("foretold %s, but deleted is %t", got.Action, deleted)
				}
				if after != nil {
					if diff := cmp.Diff(ccm.Changes(before, after), got.Changes); diff != "" {
						t.Errorf("changes (-made +foretold):\n%s", diff)
					}
				}
			})
		})
	}
}

// settled makes a VM, and returns the Node that another controller would have left for it.
func (r *rig) settled(name string) *corev1.Node {
	n := r.addVM(name)
	n.Ready, n.Initializing = true, false
	n.Labels = map[string]string{corev1.LabelInstanceTypeStable: "small", corev1.LabelTopologyZone: "Rack_1", corev1.LabelTopologyRegion: "east"}
	node := ccmtest.NewNode(n)
	node.Status.Addresses = []corev1.NodeAddress{
		{Type: corev1.NodeHostName, Address: name},
		{Type: corev1.NodeInternalIP, Address: fmt.Sprint("192.0.2.", r.vms)},
	}
	return node
}

func (r *rig) runControllers(opts ccm.Options, nodes []corev1.Node) {
	for i := range nodes {
		_, err := r.client.CoreV1().Nodes().Create(r.Context(), &nodes[i], metav1.CreateOptions{})
		r.must(err)
	}
	cloud, err := ccm.New([]instances.Driver{r.fake}, opts)
	r.must(err)
	controllers, err := r.cluster.Start(r.Context(), cloud, ccmtest.Options{})
	r.must(err)
	time.Sleep(6 * time.Minute)
	controllers.Stop()
	time.Sleep(time.Minute)
}

func ExampleExplainer() {
	ctx := context.Background()
	platform := instancestest.NewFake(instances.Info{Hostname: instances.HostnameNone})
	n, _ := platform.AddVM("worker-1", netip.MustParseAddr("192.0.2.7"))
	n.Ready = true
	nodes := []corev1.Node{*ccmtest.NewNode(n)}

	explainer, err := ccm.NewExplainer([]instances.Driver{platform}, ccm.Options{}, nodes)
	if err != nil {
		panic(err)
	}
	defer explainer.Close(ctx)
	x := explainer.Explain(ctx, &nodes[0])
	fmt.Println(x.Action, "by", x.VM.Evidence, "-", x.Changes[0].Field, x.Changes[0].To)
	// Output: Update by providerID - addresses InternalIP=192.0.2.7
}
