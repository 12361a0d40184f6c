package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/providerkit/providerkit/bench/internal/harness"
	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/instancestest"
)

// A world is a cluster whose machines come, go and misbehave, and the truth about each.
type world struct {
	*testing.T
	rand      *rand.Rand
	cluster   *ccmtest.Cluster
	platforms []instancestest.LoginPlatform

	living  []machine
	ailing  []machine // living, but not Ready
	made    int
	healAt  map[instancestest.LoginPlatform]time.Time
	outages int

	mu        sync.Mutex
	destroyed map[string]bool // true while the Node remains
}

type machine struct {
	instances.Node
	platform instancestest.LoginPlatform
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// guardDeletions fails the test if a Node is deleted whose VM was not destroyed.
func (w *world) guardDeletions() {
	w.cluster.Client.(*fake.Clientset).PrependReactor("delete", "nodes", func(a clienttesting.Action) (bool, runtime.Object, error) {
		name := a.(clienttesting.DeleteAction).GetName()
		w.mu.Lock()
		defer w.mu.Unlock()
		if _, ok := w.destroyed[name]; !ok {
			w.Errorf("Node %s was deleted, and its VM is alive", name)
		}
		w.destroyed[name] = false
		return false, nil, nil
	})
}

func (w *world) undeleted() (count int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, remains := range w.destroyed {
		if remains {
			count++
		}
	}
	return count
}

func (w *world) add(p instancestest.LoginPlatform) {
	ip := harness.IP(w.made)
	n, err := p.AddVM(fmt.Sprint("node-", w.made), ip)
	w.must(err)
	w.made++
	n.Created, n.NodeIPs = time.Now().Add(-time.Hour), append(n.NodeIPs, ip)
	w.must(w.cluster.Register(w.Context(), n))
	w.living = append(w.living, machine{n, p})
}

// take removes a random initialised machine from the living, and makes its Node not Ready.
func (w *world) take() machine {
	for {
		i := w.rand.IntN(len(w.living))
		m := w.living[i]
		if !w.initialized(m.Name) {
			continue
		}
		w.living = slices.Delete(w.living, i, i+1)
		w.must(w.cluster.SetReady(w.Context(), m.Name, false))
		return m
	}
}

func (w *world) initialized(name string) bool {
	node, err := w.cluster.Client.CoreV1().Nodes().Get(w.Context(), name, metav1.GetOptions{})
	return err == nil && ccmtest.Initialized(node)
}

// churn replaces a machine, or lets a living one go quiet for a while.
func (w *world) churn() {
	m := w.take()
	if w.rand.IntN(2) == 0 {
		w.mu.Lock()
		w.destroyed[m.Name] = true
		w.mu.Unlock()
		w.must(m.platform.DestroyVM(m.Name))
		w.add(m.platform)
		return
	}
	if w.rand.IntN(2) == 0 {
		w.must(m.platform.StopVM(m.Name))
	}
	if w.ailing = append(w.ailing, m); len(w.ailing) > 30 {
		w.must(w.cluster.SetReady(w.Context(), w.ailing[0].Name, true))
		w.living, w.ailing = append(w.living, w.ailing[0]), w.ailing[1:]
	}
}

// disturb now and then fails one request of each platform, or all of them for up to 20 s.
func (w *world) disturb() {
	faults := []instancestest.Fault{
		instancestest.LostSession, instancestest.Unavailable, instancestest.Throttled,
		instancestest.RouteNotFound, instancestest.ClosedConnection, instancestest.Hang,
	}
	for _, p := range w.platforms {
		until, disturbed := w.healAt[p]
		switch {
		case disturbed && time.Now().After(until):
			p.Faults().Clear()
			delete(w.healAt, p)
		case !disturbed && w.rand.IntN(15) == 0:
			if w.rand.IntN(2) == 0 {
				p.Faults().FailOnce(faults[w.rand.IntN(len(faults))], 1+w.rand.IntN(5))
			} else {
				p.Faults().Fail(faults[1+w.rand.IntN(len(faults)-1)])
			}
			w.healAt[p] = time.Now().Add(time.Duration(1+w.rand.IntN(20)) * time.Second)
			w.outages++
		}
	}
}
