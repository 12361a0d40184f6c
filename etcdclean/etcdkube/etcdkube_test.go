package etcdkube_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/etcdclean/etcdcleantest"
	"github.com/providerkit/providerkit/etcdclean/etcdkube"
)

var kubeadm = etcdclean.Options{Distribution: etcdclean.Kubeadm}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A deletion runs each pass an hour after the last, in a controller that has just started.
type deletion struct {
	*etcdcleantest.Cluster
	t          *testing.T
	blind      bool
	opts       etcdkube.RemoveOptions
	conditions []metav1.Condition
}

func (d *deletion) Members(ctx context.Context) ([]etcdclean.Member, error) {
	if d.blind {
		return nil, errors.New("connection refused")
	}
	return d.Cluster.Members(ctx)
}

func (d *deletion) want(status metav1.ConditionStatus, reason string, mayGo bool) {
	d.t.Helper()
	time.Sleep(time.Hour)
	cleaner, err := etcdclean.New(d, kubeadm)
	must(d.t, err)
	d.opts.Override = "ask nicely"
	wait, err := etcdkube.Remove(d.t.Context(), cleaner, etcdclean.Machine{NodeName: "cp-2"}, &d.conditions, d.opts)
	must(d.t, err)
	if c := d.conditions[0]; c.Status != status || c.Reason != reason || (wait == 0) != mayGo || strings.HasSuffix(c.Message, "ask nicely") == mayGo {
		d.t.Fatalf("got %+v and a wait of %s; want %s %s", c, wait, status, reason)
	}
}

func TestARefusalOutlastsRestartsAndSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &deletion{Cluster: etcdcleantest.NewCluster("cp-1", "cp-2", "cp-3"), t: t, opts: etcdkube.RemoveOptions{Timeout: time.Minute}}
		d.SetHealth(d.ID("cp-3"), etcdcleantest.Crashed)
		for _, d.blind = range []bool{false, true, true, true} {
			d.want(metav1.ConditionFalse, "WouldLoseQuorum", false)
		}
		d.SetHealth(d.ID("cp-3"), etcdcleantest.Healthy)
		for _, d.blind = range []bool{false, true} {
			d.want(metav1.ConditionTrue, "Removed", true)
		}
	})
}

func TestAClusterOutOfSightIsGivenUpOnlyIfAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &deletion{t: t, blind: true}
		for range 3 {
			d.want(metav1.ConditionUnknown, "Unreachable", false)
		}
		d.opts.Timeout = time.Minute
		for range 2 {
			d.want(metav1.ConditionFalse, etcdkube.ReasonGaveUp, true)
		}
	})
}

func TestEachClusterHasOneCleaner(t *testing.T) {
	cleaners := &etcdkube.Cleaners{Secrets: fake.NewClientset().CoreV1(), Options: kubeadm, Exec: true}
	of := func(namespace string) *etcdclean.Cleaner {
		cleaner, err := cleaners.For(types.NamespacedName{Namespace: namespace, Name: "prod"})
		must(t, err)
		return cleaner
	}
	first := of("a")
	if of("a") != first || of("b") == first {
		t.Error("the Cleaners are not one for each Cluster")
	}
	if cleaners.Forget(types.NamespacedName{Namespace: "a", Name: "prod"}); of("a") == first {
		t.Error("a forgotten Cleaner is still there")
	}
	if _, err := first.Observe(t.Context()); err == nil || !strings.Contains(err.Error(), "prod-kubeconfig") {
		t.Errorf("with no kubeconfig, got %v", err)
	}
}

func TestMachinesListsAllThatMayOwnAMember(t *testing.T) {
	var (
		nodes    []corev1.Node
		machines []unstructured.Unstructured
	)
	must(t, yaml.Unmarshal([]byte(`
- metadata: {name: labelled, labels: {node-role.kubernetes.io/etcd: ""}, annotations: {etcd.rke2.cattle.io/node-name: labelled-0a1b2c3d}}
- {metadata: {name: joining, creationTimestamp: "2030-01-01T00:00:00Z"}, status: {addresses: [{address: 192.0.2.2}]}}
- metadata: {name: worker}`), &nodes))
	must(t, yaml.Unmarshal([]byte(`
- &cp
  kind: Machine
  metadata: {labels: {cluster.x-k8s.io/control-plane: ""}}
  spec: {clusterName: prod}
  status: {nodeRef: {name: joining}, addresses: [{address: 192.0.2.2}, {address: "2001:db8::2"}]}
- {<<: *cp, status: {addresses: [{address: 192.0.2.3}]}}
- {<<: *cp, status: {nodeRef: {name: deleted}}}
- {<<: *cp, spec: {clusterName: other}}
- {<<: *cp, metadata: {}, status: {nodeRef: {name: worker}}}`), &machines))
	got, err := etcdkube.Machines(etcdclean.RKE2, nodes, "prod", machines)
	must(t, err)
	if diff := cmp.Diff([]etcdclean.Machine{
		{NodeName: "labelled", MemberName: "labelled-0a1b2c3d"},
		{NodeName: "joining", NodeCreated: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), Addresses: []string{"192.0.2.2", "2001:db8::2"}},
		{Addresses: []string{"192.0.2.3"}},
		{NodeName: "deleted"},
	}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if _, err := etcdkube.Machines(etcdclean.RKE2, nodes, "mistyped", machines); err == nil {
		t.Error("a Cluster with no Machines is accepted")
	}
}
