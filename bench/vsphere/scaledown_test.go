package vsphere

import (
	"testing"
	"time"

	"github.com/providerkit/providerkit/bench/internal/harness"
	"github.com/providerkit/providerkit/instances"
)

func TestTenTimesTheGoneNodesCostAtMostTwelveTimesTheBytes(t *testing.T) {
	cost := func(size int) harness.Work {
		s, nodes := newVCenter(t, size)
		s.Faults().SetLatency(0)
		w := harness.ScaleDown(t, s, nodes, size/10, instances.Options{ProofInterval: time.Second, Wait: time.Minute}, time.Second)
		t.Logf("%d Nodes: %d requests, %d kB", size, w.Requests, w.Bytes/1000)
		return w
	}
	small, large := cost(200), cost(2000)
	if ratio := float64(large.Bytes) / float64(small.Bytes); ratio > 12 {
		t.Errorf("ten times the Nodes cost %.1f times the bytes", ratio)
	}
}
