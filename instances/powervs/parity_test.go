package powervs_test

import (
	"context"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/powervs"
	"github.com/providerkit/providerkit/instances/powervs/powervstest"
)

// startCluster runs the upstream controllers over the sample config file, with its endpoints at s.
func startCluster(t *testing.T, s *powervstest.Server) (context.Context, *ccmtest.Cluster) {
	t.Helper()
	s.SetPasswords("key", "key")
	text := sample(t, "/etc/vpc/ibmcloud_api_key", write(t, "key", "key\n"))
	for _, service := range []string{"powerVS", "iam", "rc"} {
		text += service + "EndpointOverride = " + s.URL() + "\n"
	}
	cfg, err := powervs.LoadConfig(write(t, "cloud.conf", text), powervs.LoadOptions{})
	must(t, err)
	cloud, err := ccm.New([]instances.Driver{newDriver(t, cfg)}, ccm.Options{
		Inventory: instances.Options{MaxAge: time.Millisecond, ProofInterval: time.Millisecond, MinNodeAge: time.Nanosecond},
	})
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cluster := ccmtest.NewCluster()
	controllers, err := cluster.Start(ctx, cloud, ccmtest.Options{MonitorPeriod: 20 * time.Millisecond})
	must(t, err)
	t.Cleanup(controllers.Stop)
	return ctx, cluster
}

func TestANodeGetsWhatIBMsCCMGivesIt(t *testing.T) {
	s := newServer(t, powervstest.Options{Region: "osa", Zone: "osa21"})
	ctx, cluster := startCluster(t, s)
	for name, c := range map[string]struct {
		nic                powervstest.NIC
		internal, external string
	}{
		"public":  {powervstest.NIC{IPs: ips("192.0.2.1"), ExternalIP: ip("203.0.113.1")}, "192.0.2.1", "203.0.113.1"},
		"private": {powervstest.NIC{IPs: ips("192.0.2.2")}, "192.0.2.2", "192.0.2.2"},
		"leased":  {powervstest.NIC{IPs: ips("192.0.2.3"), DHCP: true}, "192.0.2.3", "192.0.2.3"},
	} {
		_, err := s.Add(powervstest.VM{Name: name, ID: "id-of-" + name, SysType: "s922", NICs: []powervstest.NIC{c.nic}})
		must(t, err)
		must(t, cluster.Register(ctx, instances.Node{Name: name}))
		node, err := cluster.Await(ctx, name, ccmtest.Initialized)
		must(t, err)

		type outcome struct {
			ProviderID string
			Labels     map[string]string
			Addresses  []corev1.NodeAddress
		}
		want := outcome{
			ProviderID: "ibmpowervs://osa/osa21/3f1c9a52-7d0e-4b8a-9c41-5e2d6f7a8b90/id-of-" + name,
			Labels: map[string]string{
				"node.kubernetes.io/instance-type": "s922", "beta.kubernetes.io/instance-type": "s922",
				"topology.kubernetes.io/region": "osa", "failure-domain.beta.kubernetes.io/region": "osa",
				"topology.kubernetes.io/zone": "osa21", "failure-domain.beta.kubernetes.io/zone": "osa21",
			},
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: c.internal}, {Type: corev1.NodeExternalIP, Address: c.external}},
		}
		if diff := cmp.Diff(want, outcome{node.Spec.ProviderID, node.Labels, node.Status.Addresses}); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestAStoppedVMTaintsItsNodeAndADeletedOneRemovesIt(t *testing.T) {
	s := newServer(t, powervstest.Options{})
	ctx, cluster := startCluster(t, s)
	await := func(name string, done func(*corev1.Node) bool) {
		t.Helper()
		_, err := cluster.Await(ctx, name, done)
		must(t, err)
	}
	for name, address := range map[string]string{"worker": "192.0.2.1", "witness": "192.0.2.2"} {
		must(t, cluster.Register(ctx, add(t, s, name, powervstest.NIC{IPs: ips(address)})))
		await(name, ccmtest.Initialized)
	}
	must(t, s.StopVM("worker"))
	must(t, cluster.SetReady(ctx, "worker", false))
	await("worker", ccmtest.ShutDown)
	must(t, s.DestroyVM("worker"))
	await("worker", ccmtest.Deleted)
}
