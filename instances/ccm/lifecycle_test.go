package ccm_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/testutil"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/instancestest"
)

func TestOutageIsSurvivedStoppedIsTaintedDestroyedIsDeleted(t *testing.T) {
	withCloud(t, ccm.Options{}, func(r *rig) {
		r.join("witness")
		r.join("stopped")
		r.join("destroyed")
		r.fake.Faults().Fail(instancestest.Unavailable)
		r.must(r.fake.StopVM("stopped"))
		r.must(r.cluster.SetReady(r.Context(), "stopped", false))
		r.kill("destroyed")
		time.Sleep(time.Hour)
		if r.node("stopped") == nil || r.node("destroyed") == nil {
			r.Fatal("a Node was deleted during the outage")
		}
		r.wantOneEvent("destroyed", "PlatformError")

		r.fake.Faults().Clear()
		time.Sleep(time.Minute)
		if !ccmtest.ShutDown(r.node("stopped")) || r.node("destroyed") != nil {
			r.Errorf("stopped: %+v\ndestroyed: %+v", r.node("stopped"), r.node("destroyed"))
		}
	})
}

func TestNodesThatAreNotOursAreLeftExactlyAsTheyAre(t *testing.T) {
	for name, c := range map[string]struct {
		id    string
		event string
	}{
		"foreign":   {id: "byoh://edge"},
		"too long":  {id: "fake://" + strings.Repeat("x", 5000)},
		"malformed": {id: "fake://", event: "MalformedProviderID"},
		"unclaimed": {},
	} {
		for _, tainted := range []bool{true, false} {
			withCloud(t, ccm.Options{}, func(r *rig) {
				r.must(r.cluster.Add(r.Context(), instances.Node{Name: "edge", ProviderID: c.id, Initializing: tainted}))
				before := r.node("edge")
				time.Sleep(time.Hour)
				if diff := cmp.Diff(before, r.node("edge")); diff != "" {
					r.Errorf("%s, tainted %v: the Node changed:\n%s", name, tainted, diff)
				}

				given := before.DeepCopy()
				meta, metaErr := r.cloud.InstanceMetadata(r.Context(), given)
				exists, existsErr := r.cloud.InstanceExists(r.Context(), given)
				shutdown, shutdownErr := r.cloud.InstanceShutdown(r.Context(), given)
				if err := errors.Join(metaErr, existsErr, shutdownErr); err != nil || (meta == nil) != tainted || !exists || shutdown || !cmp.Equal(given, before) {
					r.Errorf("%s, tainted %v: got %+v, %v, %v, %v", name, tainted, meta, exists, shutdown, err)
				}
				if calls := r.fake.Faults().Traffic().Requests; c.id != "" && calls > 0 {
					r.Errorf("%s cost %d platform calls", name, calls)
				}
				if c.event != "" {
					r.wantOneEvent("edge", c.event)
				}
			})
		}
	}
}

func TestNodeIsReadAgainJustBeforeItsDeletion(t *testing.T) {
	for name, change := range map[string]func(*corev1.Node) error{
		"the read fails":     func(*corev1.Node) error { return errors.New("503") },
		"another UID":        func(n *corev1.Node) error { n.UID = "new"; return nil },
		"another providerID": func(n *corev1.Node) error { n.Spec.ProviderID = "fake://new"; return nil },
		"another machine":    func(n *corev1.Node) error { n.Status.NodeInfo.SystemUUID = ""; return nil },
		"Ready meanwhile":    func(n *corev1.Node) error { n.Status.Conditions[0].LastTransitionTime.Time = time.Now(); return nil },
		"Ready again":        func(n *corev1.Node) error { n.Status.Conditions[0].Status = corev1.ConditionTrue; return nil },
	} {
		t.Run(name, func(t *testing.T) {
			withCloud(t, ccm.Options{}, func(r *rig) {
				r.join("witness")
				r.join("node")
				until := time.Now().Add(10 * time.Minute)
				r.client.Lock()
				r.client.ReactionChain = append([]clienttesting.Reactor{&clienttesting.SimpleReactor{
					Verb: "get", Resource: "nodes",
					Reaction: func(clienttesting.Action) (bool, runtime.Object, error) {
						node := r.node("node")
						if node == nil || time.Now().After(until) {
							return false, nil, nil
						}
						return true, node, change(node)
					},
				}}, r.client.ReactionChain...)
				r.client.Unlock()
				r.kill("node")

				time.Sleep(9 * time.Minute)
				if r.node("node") == nil {
					r.Fatal("the Node was deleted")
				}
				time.Sleep(2 * time.Minute)
				if r.node("node") != nil {
					r.Error("the Node stayed once the read agreed")
				}
			})
		})
	}
}

func TestSkipNodeDeletionDeletesNothing(t *testing.T) {
	test := func(r *rig) {
		r.join("witness")
		r.join("node")
		r.kill("node")
		time.Sleep(time.Hour)
		if r.node("node") == nil {
			r.Fatal("the Node was deleted")
		}
		r.wantOneEvent("node", "DeletionSkipped")
	}
	withCloud(t, ccm.Options{SkipNodeDeletion: true}, test)
	withCloud(t, ccm.Options{SkipNodeDeletion: true, Fallback: eagerProvider{}}, func(r *rig) {
		r.must(r.cluster.Add(r.Context(), instances.Node{Name: "node", ProviderID: "theirs://dead"}))
		time.Sleep(time.Minute)
		if r.node("node") == nil {
			r.Fatal("the Fallback's Node was deleted")
		}
		r.wantOneEvent("node", "DeletionSkipped")
	})
	t.Setenv("SKIP_NODE_DELETION", "")
	withCloud(t, ccm.Options{}, test)
}

func TestHoldIsOneEventAndAMetric(t *testing.T) {
	registry := metrics.NewKubeRegistry()
	withCloud(t, ccm.Options{RegisterMetrics: registry.Register}, func(r *rig) {
		r.join("witness")
		r.join("hidden")
		r.join("node")
		r.must(r.fake.DestroyVM("hidden"))
		r.kill("node")
		time.Sleep(time.Hour)
		if message := r.wantOneEvent("node", "ReadyNodeMissing"); !strings.Contains(message, `"hidden"`) {
			r.Errorf("%q does not name the Ready Node", message)
		}
		wantMetric(r, registry, "providerkit_nodes_held", "reason", "ReadyNodeMissing", 1)

		r.must(r.cluster.SetReady(r.Context(), "hidden", false))
		time.Sleep(6 * time.Minute)
		wantMetric(r, registry, "providerkit_nodes_held", "reason", "ReadyNodeMissing", 0)
		wantMetric(r, registry, "providerkit_node_deletions_total", "action", "allowed", 2)
		reads, err := testutil.GetHistogramVecFromGatherer(registry, "providerkit_platform_read_duration_seconds", map[string]string{"driver": "fake"})
		if err != nil || int(reads.GetAggregatedSampleCount()) != r.fake.Faults().Traffic().Requests {
			r.Errorf("the reads metric does not count the %d reads: %v", r.fake.Faults().Traffic().Requests, err)
		}
	})
}

func TestNodeThatGoesOrRecoversDuringACallIsNotCountedAsHeld(t *testing.T) {
	for name, meanwhile := range map[string]func(*rig) error{
		"deleted": func(r *rig) error {
			return r.client.CoreV1().Nodes().Delete(r.Context(), "node", metav1.DeleteOptions{})
		},
		"Ready": func(r *rig) error { return r.cluster.SetReady(r.Context(), "node", true) },
		"another provider's": func(r *rig) error {
			patch := []byte(`{"metadata":{"labels":{"site":"edge"}}}`)
			_, err := r.client.CoreV1().Nodes().Patch(r.Context(), "node", types.MergePatchType, patch, metav1.PatchOptions{})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			registry := metrics.NewKubeRegistry()
			notEdge := instances.Options{Select: func(_ instances.Driver, n instances.Node) bool { return n.Labels["site"] != "edge" }}
			withCloud(t, ccm.Options{RegisterMetrics: registry.Register, Inventory: notEdge}, func(r *rig) {
				r.join("node")
				r.kill("node")
				time.Sleep(time.Minute)
				wantMetric(r, registry, "providerkit_nodes_held", "reason", "NoWitness", 1)

				// Upstream lists the Nodes once for a whole pass.
				listed := r.node("node")
				r.must(meanwhile(r))
				synctest.Wait()
				_, err := r.cloud.InstanceExists(r.Context(), listed)
				r.must(err)
				time.Sleep(time.Minute)
				wantMetric(r, registry, "providerkit_nodes_held", "reason", "NoWitness", 0)
			})
		})
	}
}

func TestHeldNodeBacksOff(t *testing.T) {
	withCloud(t, ccm.Options{}, func(r *rig) {
		r.join("node")
		r.kill("node")
		time.Sleep(30 * time.Minute)
		before := r.fake.Faults().Traffic().Requests
		time.Sleep(30 * time.Minute)
		// A proof and a refresh every five minutes.
		if calls := r.fake.Faults().Traffic().Requests - before; calls < 6 || calls > 12 {
			r.Errorf("%d calls in half an hour", calls)
		}
	})
}

func wantMetric(r *rig, registry metrics.KubeRegistry, name, label, value string, want float64) {
	r.Helper()
	families, err := registry.Gather()
	r.must(err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == name && testutil.LabelsMatch(m, map[string]string{label: value}) {
				if got := m.GetGauge().GetValue() + m.GetCounter().GetValue(); got != want {
					r.Errorf("%s{%s} is %v, want %v", name, value, got, want)
				}
				return
			}
		}
	}
	r.Errorf("there is no %s{%s}", name, value)
}

func TestVMInAnUnknownStateIsNotShutDown(t *testing.T) {
	withCloud(t, ccm.Options{}, func(r *rig) {
		r.join("node")
		r.must(r.fake.Update("node", func(in *instances.Instance) { in.State = instances.StateUnknown }))
		r.must(r.cluster.SetReady(r.Context(), "node", false))
		time.Sleep(5 * time.Minute)
		if node := r.node("node"); node == nil || ccmtest.ShutDown(node) {
			r.Errorf("got %+v", node)
		}
	})
}

func TestFallbackCannotDeleteAnUnclaimedNodeOutsideTheSelector(t *testing.T) {
	none := instances.Options{Select: func(instances.Driver, instances.Node) bool { return false }}
	withCloud(t, ccm.Options{Fallback: eagerProvider{}, Inventory: none}, func(r *rig) {
		r.must(r.cluster.Add(r.Context(), instances.Node{Name: "unclaimed"}))
		time.Sleep(time.Minute)
		if r.node("unclaimed") == nil {
			r.Error("the Node was deleted")
		}
	})
}
