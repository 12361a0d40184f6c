package ccm_test

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	cloudprovider "k8s.io/cloud-provider"
	cloudfake "k8s.io/cloud-provider/fake"
	"sigs.k8s.io/yaml"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/kube"
	"github.com/providerkit/providerkit/instances/nodeinit"
)

// refreshed is long enough for upstream's next pass over all Nodes.
const refreshed = 6 * time.Minute

func TestNodeKeepsItsAddressesWhileTheGuestIsSilentAndThenFollowsIt(t *testing.T) {
	withCloud(t, ccm.Options{}, func(r *rig) {
		r.join("node")
		for _, step := range []struct {
			ips  []netip.Addr
			want string
		}{{nil, "192.0.2.1"}, {[]netip.Addr{netip.MustParseAddr("192.0.2.77")}, "192.0.2.77"}} {
			r.must(r.fake.SetIPs("node", step.ips...))
			time.Sleep(2 * refreshed)
			want := []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: step.want}, {Type: corev1.NodeHostName, Address: "node"}}
			if diff := cmp.Diff(want, r.node("node").Status.Addresses); diff != "" {
				r.Error(diff)
			}
		}
		r.wantOneEvent("node", "VMNotReady")
	})
}

func TestNewNodeKeepsItsTaintUntilItHasAnAddress(t *testing.T) {
	withCloud(t, ccm.Options{}, func(r *rig) {
		n := r.addVM("node")
		r.must(r.fake.SetIPs("node", netip.MustParseAddr("169.254.0.7")))
		r.must(r.cluster.Register(r.Context(), n))
		time.Sleep(time.Minute)
		if node := r.node("node"); !kube.Node(node).Initializing || node.Spec.ProviderID != "" {
			r.Fatalf("initialised without an address: %+v", node)
		}
		if message := r.wantOneEvent("node", "VMNotReady"); !strings.Contains(message, "169.254.0.7 dropped: it is link-local") {
			r.Errorf("the event says %q", message)
		}
		if _, err := r.cloud.InstanceMetadata(r.Context(), r.node("node")); !errors.Is(err, instances.ErrInitializing) {
			r.Errorf("got %v, want ErrInitializing", err)
		}
		if _, err := r.cloud.Describe(r.Context(), ccmtest.NewNode(instances.Node{ProviderID: "byoh://x"})); !errors.Is(err, instances.ErrNotManaged) {
			r.Errorf("got %v, want ErrNotManaged", err)
		}

		r.must(r.fake.SetIPs("node", netip.MustParseAddr("192.0.2.7")))
		time.Sleep(2 * time.Minute)
		if !ccmtest.Initialized(r.node("node")) {
			r.Error("not initialised once it had an address")
		}
	})
}

func TestNodeThatRegistersBeforeItsVMIsListedIsRetried(t *testing.T) {
	withCloud(t, ccm.Options{}, func(r *rig) {
		r.must(r.cluster.Add(r.Context(), instances.Node{Name: "node", Initializing: true}))
		time.Sleep(time.Minute)
		r.wantOneEvent("node", "VMNotFound")
		r.addVM("node")
		time.Sleep(2 * time.Minute)
		if !ccmtest.Initialized(r.node("node")) {
			r.Error("not initialised")
		}
	})
}

func TestProviderIDIsNeverRewritten(t *testing.T) {
	withCloud(t, ccm.Options{}, func(r *rig) {
		n := r.addVM("node")
		n.ProviderID, n.Initializing = "fake://from-before-a-failover", true
		meta, err := r.cloud.InstanceMetadata(r.Context(), ccmtest.NewNode(n))
		if err != nil || meta.ProviderID != n.ProviderID {
			r.Errorf("got %+v, %v", meta, err)
		}
	})
}

func TestExtraLabelsAreMadeValidAndKeptCurrent(t *testing.T) {
	hook := func(in instances.Instance) map[string]string {
		labels := map[string]string{"node-role.kubernetes.io/worker": "", "example.com/state": in.State.String()}
		if in.State == instances.Stopped {
			labels["not a key"] = "x"
		}
		return labels
	}
	withCloud(t, ccm.Options{ExtraLabels: hook}, func(r *rig) {
		n := r.addVM("node")
		n.Labels = map[string]string{"operator": "mine"}
		r.must(r.fake.Update("node", func(in *instances.Instance) { in.Labels = map[string]string{"example.com/host": "host 1"} }))
		r.must(r.cluster.Register(r.Context(), n))
		time.Sleep(10 * time.Second)

		// The golden file is also the format of the annotation.
		var want corev1.Node
		data, err := os.ReadFile("testdata/labels.v1.yaml")
		r.must(errors.Join(err, yaml.UnmarshalStrict(data, &want)))
		got := r.node("node")
		delete(got.Annotations, instances.LastSeenAnnotation)
		if diff := cmp.Diff(want.Labels, got.Labels) + cmp.Diff(want.Annotations, got.Annotations); diff != "" {
			r.Fatal(diff)
		}

		r.must(r.fake.Update("node", func(in *instances.Instance) { in.Labels, in.State = nil, instances.Stopped }))
		time.Sleep(refreshed)
		delete(want.Labels, "example.com/host")
		want.Labels["example.com/state"] = "stopped"
		if diff := cmp.Diff(want.Labels, r.node("node").Labels); diff != "" {
			r.Error(diff)
		}
		r.wantOneEvent("node", "InvalidLabel")
	})
}

func TestLabelsStayWhileTheyCannotBeRead(t *testing.T) {
	withCloud(t, ccm.Options{ExtraLabels: func(in instances.Instance) map[string]string { return map[string]string{"zone": in.Zone} }}, func(r *rig) {
		r.join("node")
		r.must(r.fake.Update("node", func(in *instances.Instance) { in.Zone, in.Incomplete = "", "tags are down" }))
		time.Sleep(refreshed)
		if got := r.node("node").Labels["zone"]; got != "Rack_1" {
			r.Errorf("the label became %q", got)
		}
	})
}

func TestZoneFollowsAMigrationOnlyByOption(t *testing.T) {
	for sync, want := range map[bool]string{false: "Rack_1", true: "rack-2"} {
		withCloud(t, ccm.Options{SyncTopology: sync}, func(r *rig) {
			r.join("node")
			r.must(r.fake.Update("node", func(in *instances.Instance) { in.Zone = "rack-2" }))
			time.Sleep(refreshed)
			if labels := r.node("node").Labels; labels[corev1.LabelTopologyZone] != want || labels[corev1.LabelFailureDomainBetaZone] != want {
				r.Errorf("with SyncTopology %v: %v", sync, labels)
			}
		})
	}
}

func TestTopologyIsFilledInAfterNodeinit(t *testing.T) {
	withCloud(t, ccm.Options{}, func(r *rig) {
		n := r.addVM("node")
		vms, err := r.fake.List(r.Context())
		r.must(err)
		// The outage keeps the CCM from getting there first.
		r.fake.Faults().Fail(instancestest.Unavailable)
		r.must(r.cluster.Register(r.Context(), n))
		time.Sleep(100 * time.Millisecond)
		_, err = nodeinit.Initialize(r.Context(), r.client.CoreV1().Nodes(), vms[0], nodeinit.Options{})
		r.must(err)
		r.fake.Faults().Clear()

		time.Sleep(30 * time.Second)
		if labels := r.node("node").Labels; labels[corev1.LabelTopologyZone] != "Rack_1" || labels[corev1.LabelInstanceTypeStable] != "small" {
			r.Errorf("got %v", labels)
		}
	})
}

// An eagerProvider claims every Node that it is asked about, and says that none exists.
type eagerProvider struct{}

func (eagerProvider) InstanceExists(context.Context, *corev1.Node) (bool, error)   { return false, nil }
func (eagerProvider) InstanceShutdown(context.Context, *corev1.Node) (bool, error) { return false, nil }
func (eagerProvider) InstanceMetadata(_ context.Context, node *corev1.Node) (*cloudprovider.InstanceMetadata, error) {
	if node.Name != "new" || node.Spec.ProviderID != "" {
		return nil, nil
	}
	return &cloudprovider.InstanceMetadata{ProviderID: "theirs://new"}, nil
}

func TestFallbackGetsOnlyNodesThatAreNotOurs(t *testing.T) {
	withCloud(t, ccm.Options{Fallback: eagerProvider{}}, func(r *rig) {
		r.join("ours")
		r.must(errors.Join(
			r.cluster.SetReady(r.Context(), "ours", false),
			r.cluster.Register(r.Context(), instances.Node{Name: "new"}),
			r.cluster.Add(r.Context(), instances.Node{Name: "dead", ProviderID: "theirs://dead"}),
			r.cluster.Add(r.Context(), instances.Node{Name: "unclaimed"}),
		))
		time.Sleep(refreshed)
		if r.node("ours") == nil || r.node("unclaimed") == nil || r.node("dead") != nil || r.node("new").Spec.ProviderID != "theirs://new" {
			r.Errorf("ours %v, unclaimed %v, dead %v, new %v", r.node("ours"), r.node("unclaimed"), r.node("dead"), r.node("new"))
		}
	})
}

// A scribbler writes on each Node that it is given.
type scribbler struct{}

func (scribbler) InstanceExists(_ context.Context, node *corev1.Node) (bool, error) {
	node.Labels["exists"] = ""
	return true, nil
}

func (scribbler) InstanceShutdown(_ context.Context, node *corev1.Node) (bool, error) {
	node.Labels["shutdown"] = ""
	return false, nil
}

func (scribbler) InstanceMetadata(_ context.Context, node *corev1.Node) (*cloudprovider.InstanceMetadata, error) {
	node.Labels["metadata"] = ""
	return nil, nil
}

func TestNodePassedInIsNeverModified(t *testing.T) {
	withCloud(t, ccm.Options{Fallback: scribbler{}}, func(r *rig) {
		for _, n := range []instances.Node{r.addVM("ours"), {Name: "foreign", ProviderID: "theirs://x"}} {
			n.Labels = map[string]string{"site": "lab"}
			given := ccmtest.NewNode(n)
			before := given.DeepCopy()
			_, metaErr := r.cloud.InstanceMetadata(r.Context(), given)
			_, existsErr := r.cloud.InstanceExists(r.Context(), given)
			_, shutdownErr := r.cloud.InstanceShutdown(r.Context(), given)
			r.must(errors.Join(metaErr, existsErr, shutdownErr))
			if diff := cmp.Diff(before, given); diff != "" {
				r.Errorf("%s changed:\n%s", n.Name, diff)
			}
		}
	})
}

type existingProvider struct {
	cloudfake.Cloud
	initialized, informed atomic.Bool
}

func (p *existingProvider) Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{}) {
	p.initialized.Store(true)
}
func (p *existingProvider) SetInformers(informers.SharedInformerFactory) { p.informed.Store(true) }

func TestBaseKeepsItsLoadBalancersAndRoutes(t *testing.T) {
	base, routes := &existingProvider{Cloud: cloudfake.Cloud{Provider: "mine"}}, &cloudfake.Cloud{}
	withCloud(t, ccm.Options{Base: base, Routes: routes}, func(r *rig) {
		r.join("node")
		lb, _ := r.cloud.LoadBalancer()
		gotRoutes, _ := r.cloud.Routes()
		if lb != &base.Cloud || gotRoutes != routes || r.cloud.ProviderName() != "mine" || !base.initialized.Load() || !base.informed.Load() {
			r.Errorf("got %p, %p, %q, initialised %v", lb, gotRoutes, r.cloud.ProviderName(), base.initialized.Load())
		}
	})
}

func TestInstancesV2AloneWatchesNodesAndBindsSecrets(t *testing.T) {
	driver := instancestest.NewFake(instances.Info{})
	witness, err1 := driver.AddVM("witness")
	dead := ccmtest.NewNode(instances.Node{Name: "dead", ProviderID: "fake://dead", Created: time.Now().Add(-time.Hour)})
	secret := &corev1.Secret{Data: map[string][]byte{"k": []byte("v")}}
	secret.Namespace, secret.Name = "ns", "name"
	secrets := &kube.Secrets{}
	cloud, err2 := ccm.New([]instances.Driver{driver}, ccm.Options{
		Client: fake.NewSimpleClientset(ccmtest.NewNode(witness), dead, secret), Secrets: secrets,
		Inventory: instances.Options{ProofInterval: time.Nanosecond},
	})
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	if exists, err := cloud.InstanceExists(t.Context(), dead); !exists || err == nil {
		t.Errorf("before Initialize: %v, %v", exists, err)
	}

	cloud.Initialize(nil, t.Context().Done())
	for _, want := range []bool{true, false} {
		time.Sleep(time.Millisecond)
		if exists, err := cloud.InstanceExists(t.Context(), dead); exists != want || err != nil {
			t.Errorf("got %v, %v; want %v", exists, err, want)
		}
	}
	if data, err := secrets.Secret(t.Context(), "ns", "name"); string(data["k"]) != "v" {
		t.Errorf("got %q, %v", data, err)
	}
}
