package ccm_test

import (
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/kubernetes/fake"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/instancestest"
)

// withBareCloud runs test as an adopter that does not pass on SetInformers. There are no controllers.
func withBareCloud(t *testing.T, opts ccm.Options, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, fake: instancestest.NewFake(instances.Info{}), cluster: ccmtest.NewCluster()}
		r.client, opts.Client = r.cluster.Client.(*fake.Clientset), r.cluster.Client
		var err error
		r.cloud, err = ccm.New([]instances.Driver{r.fake}, opts)
		r.must(err)
		r.cloud.Initialize(nil, t.Context().Done())
		test(r)
	})
}

func TestNewNodeGetsItsEventBeforeTheInformerHasSeenIt(t *testing.T) {
	withBareCloud(t, ccm.Options{}, func(r *rig) {
		node := ccmtest.NewNode(instances.Node{Name: "node", ProviderID: "fake://", Ready: true, Initializing: true})
		for range 2 {
			// On this answer upstream does not ask again until the Node changes.
			if meta, err := r.cloud.InstanceMetadata(r.Context(), node); meta != nil || err != nil {
				r.Fatalf("got %+v, %v", meta, err)
			}
		}
		time.Sleep(time.Second)
		r.wantOneEvent("node", string(instances.HoldMalformedID))
	})
}

func TestSkippedDeletionIsAnEventWhereEveryNodeIsTheFallbacks(t *testing.T) {
	withBareCloud(t, ccm.Options{SkipNodeDeletion: true, Fallback: eagerProvider{}}, func(r *rig) {
		r.must(r.cluster.Add(r.Context(), instances.Node{Name: "node", ProviderID: "theirs://dead"}))
		for range 3 {
			if exists, err := r.cloud.InstanceExists(r.Context(), r.node("node")); !exists || err != nil {
				r.Fatalf("got %v, %v", exists, err)
			}
			time.Sleep(5 * time.Second)
		}
		r.wantOneEvent("node", "DeletionSkipped")
	})
}
