package nutanix

import (
	"context"
	"testing"
	"time"

	"github.com/providerkit/providerkit/bench/internal/harness"
	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
)

// BenchmarkDeletion times the dearest proof of absence: the largest platform that a search reads in full.
func BenchmarkDeletion(b *testing.B) {
	must := func(err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	server, err := nutanixtest.NewServer(nutanixtest.Options{VMReadsPerSecond: 2})
	must(err)
	defer server.Close()
	nodes := harness.AddVMs(b, server, 1001)[:2]
	nodes[1].Ready = true
	must(server.DestroyVM(nodes[0].Name))

	for b.Loop() {
		driver, err := server.NewDriver()
		must(err)
		inv, err := instances.NewInventory([]instances.Driver{driver}, instances.Options{Nodes: func() []instances.Node { return nodes }})
		must(err)
		for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(5 * time.Second) { // upstream's period
			gone, err := inv.Gone(b.Context(), nodes[0])
			if gone {
				break
			}
			if time.Now().After(deadline) {
				b.Fatalf("the Node was not released: %v", err)
			}
		}
		must(inv.Close(context.Background()))
	}
}
