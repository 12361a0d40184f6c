package soak

import (
	"flag"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
	"github.com/providerkit/providerkit/instances/powervs/powervstest"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

var (
	duration = flag.Duration("soak", 0, "how long to churn; without it this package's tests are skipped")
	size     = flag.Int("soak.nodes", 5000, "the cluster's size")
	seed     = flag.Uint64("soak.seed", 1, "the seed of the churn and the faults")
)

func skipUnlessAsked(t *testing.T) {
	if *duration == 0 {
		t.Skip("run by `make soak`")
	}
}

func TestSoak(t *testing.T) {
	skipUnlessAsked(t)
	watch.DefaultChanSize = 100_000
	klog.SetLogger(logr.Discard())
	w := newWorld(t)
	sessions := w.openSessions()
	before := goleak.IgnoreCurrent()

	var drivers []instances.Driver
	for _, p := range w.platforms {
		d, err := p.NewDriver()
		w.must(err)
		drivers = append(drivers, d)
	}
	cloud, err := ccm.New(drivers, ccm.Options{})
	w.must(err)
	controllers, err := w.cluster.Start(t.Context(), cloud, ccmtest.Options{RefreshPeriod: time.Minute})
	w.must(err)
	defer controllers.Stop()
	w.settle()

	var heap []uint64
	for start, tick := time.Now(), 0; time.Since(start) < *duration && !t.Failed(); tick++ {
		w.churn()
		w.disturb()
		if tick%5 == 0 {
			heap = append(heap, w.liveHeap())
		}
		time.Sleep(2 * time.Second)
	}
	for _, p := range w.platforms {
		p.Faults().Clear()
	}
	w.settle()

	// The lowest of each stretch, since a listing in flight doubles a sample.
	early, late := slices.Min(heap[len(heap)/4:len(heap)/2]), slices.Min(heap[len(heap)*3/4:])
	t.Logf("%d Nodes, %d replaced, %d faults; live heap %d MB in the second quarter and %d MB in the last",
		*size, len(w.destroyed), w.outages, early>>20, late>>20)
	if late > early+early/10 {
		t.Error("the heap grew by more than a tenth")
	}

	controllers.Stop()
	w.must(cloud.Close(t.Context()))
	if now := w.openSessions(); now != sessions {
		t.Errorf("%d sessions were left open", now-sessions)
	}
	time.Sleep(5 * time.Second) // upstream's workers wake once a second
	goleak.VerifyNone(t, before)
}

func newWorld(t *testing.T) *world {
	w := &world{
		T: t, rand: rand.New(rand.NewPCG(*seed, 0)), cluster: ccmtest.NewCluster(),
		destroyed: map[string]bool{}, healAt: map[instancestest.LoginPlatform]time.Time{},
	}
	vcenter, err := vspheretest.NewServer(vspheretest.Options{})
	w.must(err)
	t.Cleanup(vcenter.Close)
	prism, err := nutanixtest.NewServer(nutanixtest.Options{})
	w.must(err)
	t.Cleanup(prism.Close)
	ibm, err := powervstest.NewServer(powervstest.Options{})
	w.must(err)
	t.Cleanup(ibm.Close)

	w.platforms = []instancestest.LoginPlatform{vcenter, prism, ibm}
	w.guardDeletions()
	for i := range *size {
		w.add(w.platforms[i%len(w.platforms)])
	}
	w.must(w.cluster.Add(t.Context(), instances.Node{Name: "foreign", ProviderID: "byoh://foreign", Created: time.Now().Add(-time.Hour)}))
	return w
}

// settle waits until every living machine's Node is initialised, and every destroyed one's is gone.
func (w *world) settle() {
	waiting := slices.Concat(w.living, w.ailing)
	for deadline := time.Now().Add(8 * time.Minute); ; time.Sleep(time.Second) {
		waiting = slices.DeleteFunc(waiting, func(m machine) bool { return w.initialized(m.Name) })
		if len(waiting) == 0 && w.undeleted() == 0 {
			return
		}
		if time.Now().After(deadline) {
			w.Fatalf("%d Nodes are not initialised, and %d of destroyed VMs remain", len(waiting), w.undeleted())
		}
	}
}

func (w *world) openSessions() (total int) {
	for _, p := range w.platforms {
		_, open := p.Logins()
		total += open
	}
	return total
}

// liveHeap is the whole process's: the simulators and the fake API server are in it too.
func (w *world) liveHeap() uint64 {
	w.cluster.Client.(*fake.Clientset).ClearActions()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}
