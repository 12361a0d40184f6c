package ccm_test

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/instancestest"
)

// A rig is the upstream controllers, with their default periods, over a Cloud in fake time.
type rig struct {
	*testing.T
	fake    *instancestest.Fake
	cloud   *ccm.Cloud
	cluster *ccmtest.Cluster
	client  *fake.Clientset
	vms     byte
}

func withCloud(t *testing.T, opts ccm.Options, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, fake: instancestest.NewFake(instances.Info{ComparableUUID: true}), cluster: ccmtest.NewCluster()}
		r.client = r.cluster.Client.(*fake.Clientset)
		var err error
		r.cloud, err = ccm.New([]instances.Driver{r.fake}, opts)
		r.must(err)
		controllers, err := r.cluster.Start(t.Context(), r.cloud, ccmtest.Options{})
		r.must(err)
		defer func() {
			controllers.Stop()
			time.Sleep(time.Minute) // for upstream's sleepers to notice
		}()
		test(r)
	})
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// addVM makes a VM, and returns its Node without creating it.
func (r *rig) addVM(name string) instances.Node {
	r.vms++
	n, err := r.fake.AddVM(name, netip.AddrFrom4([4]byte{192, 0, 2, r.vms}))
	r.must(err)
	r.must(r.fake.Update(name, func(in *instances.Instance) { in.Type, in.Zone, in.Region = "small", "Rack 1", "east" }))
	n.Created = time.Now().Add(-time.Hour)
	return n
}

// join makes a VM, and lets its Node be initialised.
func (r *rig) join(name string) *corev1.Node {
	r.Helper()
	r.must(r.cluster.Register(r.Context(), r.addVM(name)))
	time.Sleep(time.Second)
	node := r.node(name)
	if !ccmtest.Initialized(node) {
		r.Fatalf("%s was not initialised: %+v", name, node)
	}
	return node
}

func (r *rig) kill(name string) {
	r.must(r.fake.DestroyVM(name))
	r.must(r.cluster.SetReady(r.Context(), name, false))
}

// node returns nil if there is none. It bypasses the client, whose reads some tests tamper with.
func (r *rig) node(name string) *corev1.Node {
	o, err := r.client.Tracker().Get(corev1.SchemeGroupVersion.WithResource("nodes"), "", name)
	if err != nil {
		return nil
	}
	return o.(*corev1.Node)
}

// events returns the messages of a Node's events of one reason, a repeated one as often as it occurred.
func (r *rig) events(name, reason string) (messages []string) {
	list, err := r.client.CoreV1().Events("").List(r.Context(), metav1.ListOptions{})
	r.must(err)
	for _, e := range list.Items {
		for range e.Count {
			if e.InvolvedObject.Name == name && e.Reason == reason {
				messages = append(messages, e.Message)
			}
		}
	}
	return messages
}

func (r *rig) wantOneEvent(name, reason string) string {
	r.Helper()
	messages := r.events(name, reason)
	if len(messages) != 1 {
		r.Fatalf("%s has %d %s events, want one: %q", name, len(messages), reason, messages)
	}
	return messages[0]
}
