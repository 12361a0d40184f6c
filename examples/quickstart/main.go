// Command quickstart runs Kubernetes' own node and lifecycle controllers over providerkit, with
// simulated platforms on loopback and a fake API server. It needs nothing but Go.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/instancestest"
)

func main() {
	klog.SetLogger(logr.Discard())
	if err := run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	w, err := newWorld(ctx)
	defer w.close()
	if err != nil {
		return err
	}
	if err := w.show(ctx, out, "Kubelets have registered. The controller has not started."); err != nil {
		return err
	}

	// This is all that a provider writes. The times are a tenth of the defaults or less, to keep the run short.
	cloud, err := ccm.New(w.drivers, ccm.Options{Inventory: instances.Options{
		MaxAge: 2 * time.Second, ProofInterval: time.Second, Backoff: 50 * time.Millisecond,
	}})
	if err != nil {
		return err
	}
	controllers, err := w.cluster.Start(ctx, cloud, ccmtest.Options{MonitorPeriod: 200 * time.Millisecond})
	if err != nil {
		return err
	}
	defer controllers.Stop()

	for _, step := range []struct {
		title string
		do    func(context.Context) error
	}{
		{"Every platform's Nodes are initialised. edge-1 is another provider's, and is kept although it is not Ready.\n" +
			"nutanix-1 is on Prism Central 7.3 over AOS 7.0, and nutanix-2 is a VM that Prism's v4 API says does not exist.", w.initialize},
		{"vsphere-2 and vsphere-3 stop answering while vCenter returns 503 for three seconds. Nothing is deleted.", w.outage},
		{"vCenter is back. The VM of vsphere-2 is stopped, and that of vsphere-3 destroyed.", w.stopAndDestroy},
	} {
		if err := step.do(ctx); err != nil {
			return err
		}
		if err := w.show(ctx, out, step.title); err != nil {
			return err
		}
	}
	return cloud.Close(ctx)
}

func (w *world) initialize(ctx context.Context) error {
	for _, name := range w.ours {
		if err := w.await(ctx, name, ccmtest.Initialized); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) outage(ctx context.Context) error {
	w.vcenter.Faults().Fail(instancestest.Unavailable)
	defer w.vcenter.Faults().Clear()
	err := errors.Join(w.cluster.SetReady(ctx, "vsphere-2", false), w.cluster.SetReady(ctx, "vsphere-3", false))
	time.Sleep(3 * time.Second)
	return err
}

func (w *world) stopAndDestroy(ctx context.Context) error {
	if err := errors.Join(w.vcenter.StopVM("vsphere-2"), w.vcenter.DestroyVM("vsphere-3")); err != nil {
		return err
	}
	return errors.Join(w.await(ctx, "vsphere-2", ccmtest.ShutDown), w.await(ctx, "vsphere-3", ccmtest.Deleted))
}

func (w *world) await(ctx context.Context, name string, done func(*corev1.Node) bool) error {
	_, err := w.cluster.Await(ctx, name, done)
	return err
}
