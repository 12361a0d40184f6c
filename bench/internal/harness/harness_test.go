package harness

import (
	"testing"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
)

// On the fake driver a request is one call, so these are the Inventory's own costs.
func TestCallsToADriver(t *testing.T) {
	fake := instancestest.NewFake(instances.Info{ComparableUUID: true})
	nodes := AddVMs(t, fake, 301)
	run := New(t, fake, nodes[:300])
	if got := run.Initialize().Requests; got != 2 {
		t.Errorf("initialisation made %d calls, want a count and a list", got)
	}
	if got := run.Join(nodes[300]).Requests; got != 1 {
		t.Errorf("a join made %d calls, want one search", got)
	}
	if got := run.Refresh("node-7", IP(999)).Requests; got != 2 {
		t.Errorf("a refresh made %d calls, want a count and a list", got)
	}
}
