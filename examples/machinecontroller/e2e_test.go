package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/ipam"
)

// startController runs the whole program in this process.
func (w *world) startController() (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx, w.options, func() (*rest.Config, error) { return w.account, nil }); err != nil {
			w.Errorf("the controller: %v", err)
		}
	})
	return func() {
		cancel()
		running.Wait()
		// The next one would wait for it to expire.
		must(w.T, client.IgnoreNotFound(w.Client.CoordinationV1().Leases(w.options.leaderNamespace).Delete(w.Context(), "kitmachine-controller", metav1.DeleteOptions{})))
	}
}

// twentyMachines runs the whole program, with ten machines on each platform and one pool for them all.
func twentyMachines(w *world, ccm string) {
	ctx := w.Context()
	defer w.startController()()

	var names []string
	start := time.Now()
	for i := range 20 {
		w.platform = []string{"vsphere", "harvester"}[i%2]
		names = append(names, fmt.Sprintf("%s-%d", w.platform, i))
		w.add(names[i], w.spec())
	}
	// await is patient for as long as machines keep getting there.
	await := func(what string, done func(*KitMachine) bool) []KitMachine {
		w.Helper()
		var all KitMachineList
		for left := len(names); left > 0; {
			eventually(w.T, func() error {
				must(w.T, errors.Join(w.settle("vsphere"), w.settle("harvester"), w.admin.List(ctx, &all, client.InNamespace(w.namespace))))
				pending := slices.DeleteFunc(slices.Clone(all.Items), func(m KitMachine) bool { return done(&m) })
				if len(pending) >= left {
					return fmt.Errorf("%s is not %s: %+v", pending[0].Name, what, pending[0].Status)
				}
				left = len(pending)
				return nil
			})
		}
		w.Logf("all are %s after %s", what, time.Since(start).Round(time.Second))
		return all.Items
	}
	registered := map[string]bool{}
	machines := await("initialised", func(m *KitMachine) bool {
		if ready(m) && !registered[m.Name] {
			w.register(m.Name)
			registered[m.Name] = true
		}
		return initialized(m)
	})
	held := w.held()

	addresses, ids := map[string]bool{}, map[string]bool{}
	for _, m := range machines {
		i := slices.IndexFunc(held, func(e ipam.Entry) bool { return e.Owner.Name == "lab/"+w.namespace+"/"+m.Name })
		if i < 0 || address(&m) != held[i].Addr.String() || w.node(m.Name).Spec.ProviderID != m.Spec.ProviderID {
			w.Fatalf("%s has %q and %v; its Node has %q, and the pool %v", m.Name, m.Spec.ProviderID, m.Status.Addresses, w.node(m.Name).Spec.ProviderID, held)
		}
		addresses[address(&m)], ids[m.Spec.ProviderID] = true, true
	}
	if len(addresses) != 20 || len(ids) != 20 || len(held) != 20 {
		w.Fatalf("%d addresses, %d providerIDs and %d leases; want 20 of each", len(addresses), len(ids), len(held))
	}

	// With the controller paused, the Nodes register afresh, and the CCM alone initialises them.
	w.patch(w.cluster(), `{"spec": {"paused": true}}`)
	await("paused", func(m *KitMachine) bool {
		return meta.IsStatusConditionTrue(m.Status.Conditions, clusterv1.PausedCondition)
	})
	must(w.T, w.Client.CoreV1().Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	for _, name := range names {
		w.register(name)
	}
	stopCCM := w.startCCM(ccm)
	for _, m := range machines {
		eventually(w.T, func() error {
			if !ccmtest.Initialized(w.node(m.Name)) {
				return fmt.Errorf("the CCM has not initialised %s", m.Name)
			}
			return nil
		})
		internal := corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address(&m)}
		if node := w.node(m.Name); node.Spec.ProviderID != m.Spec.ProviderID || !slices.Contains(node.Status.Addresses, internal) {
			w.Errorf("%s: the CCM says %q and %v, the controller %q and %v", m.Name, node.Spec.ProviderID, node.Status.Addresses, m.Spec.ProviderID, m.Status.Addresses)
		}
	}
	stopCCM()

	w.patch(w.cluster(), `{"spec": {"paused": false}}`)
	await("resumed", func(m *KitMachine) bool {
		return meta.IsStatusConditionFalse(m.Status.Conditions, clusterv1.PausedCondition)
	})
	must(w.T, w.admin.DeleteAllOf(ctx, &KitMachine{}, client.InNamespace(w.namespace)))
	await("gone", func(*KitMachine) bool { return false })
	for _, w.platform = range []string{"vsphere", "harvester"} {
		w.wantNothing()
	}
}

// startCCM runs the binary on the controller's own config files.
func (w *world) startCCM(binary string) (stop func()) {
	config := filepath.Join(w.TempDir(), "platforms.yaml")
	must(w.T, os.WriteFile(config, fmt.Appendf(nil, "version: 1\nplatforms: [{provider: vsphere, config: %q}, {provider: harvester, config: %q}]\n",
		w.options.vsphereConfig, w.options.harvesterConfig), 0o600))
	return w.start(binary, "--cloud-provider=providerkit", "--cloud-config="+config,
		"--secure-port=0", "--leader-elect=false", "--kube-api-qps=200", "--kube-api-burst=200")
}

// start runs a program as an administrator of the API server.
func (w *world) start(binary string, args ...string) (stop func()) {
	cmd := exec.Command(binary, append(args, "--kubeconfig="+w.kubeconfig)...)
	var log bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{}, &log, &log
	must(w.T, cmd.Start())
	stop = sync.OnceFunc(func() {
		_, _ = cmd.Process.Signal(syscall.SIGKILL), cmd.Wait()
		if w.Failed() {
			w.Logf("the log of %s ends:\n%s", filepath.Base(binary), log.Bytes()[max(0, log.Len()-4000):])
		}
	})
	w.Cleanup(stop)
	return stop
}
