package main

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmapp"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
)

func TestNodeFollowsItsVM(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	acme, token := newSimulator(t), filepath.Join(t.TempDir(), "token")
	check(t, os.WriteFile(token, []byte(validToken+"\n"), 0o600))
	check(t, flags.Parse([]string{"--acme-endpoint", acme.url.String(), "--acme-token-file", token}))

	opts := ccm.Options{Inventory: instances.Options{
		MaxAge: 100 * time.Millisecond, ProofInterval: 50 * time.Millisecond, MinNodeAge: time.Millisecond,
	}}
	drivers, err := setup(ccmapp.Env{}, &opts)
	check(t, err)
	cloud, err := ccm.New(drivers, opts)
	check(t, err)
	cluster := ccmtest.NewCluster()
	controllers, err := cluster.Start(ctx, cloud, ccmtest.Options{MonitorPeriod: 50 * time.Millisecond})
	check(t, err)
	defer controllers.Stop()

	// The second Node is the witness that the platform still finds VMs.
	for name, ip := range map[string]string{"worker-1": "192.0.2.1", "worker-2": "192.0.2.2"} {
		vm, err := acme.AddVM(name, netip.MustParseAddr(ip))
		check(t, err)
		check(t, cluster.Register(ctx, vm))
		node, err := cluster.Await(ctx, name, ccmtest.Initialized)
		check(t, err)
		if node.Spec.ProviderID != vm.ProviderID || node.Status.Addresses[0].Address != ip || node.Labels[corev1.LabelTopologyZone] != "north" {
			t.Errorf("%s became %v", name, node)
		}
	}

	check(t, acme.StopVM("worker-1"))
	check(t, cluster.SetReady(ctx, "worker-1", false))
	_, err = cluster.Await(ctx, "worker-1", ccmtest.ShutDown)
	check(t, err)

	check(t, acme.DestroyVM("worker-1"))
	_, err = cluster.Await(ctx, "worker-1", ccmtest.Deleted)
	check(t, err)
}

func TestEndpointMustBeAURL(t *testing.T) {
	check(t, flags.Parse([]string{"--acme-endpoint", "acme.example.com"}))
	if _, err := setup(ccmapp.Env{}, &ccm.Options{}); err == nil {
		t.Error("a bare host name was accepted")
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
