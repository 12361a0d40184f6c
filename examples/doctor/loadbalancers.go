package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"

	"github.com/providerkit/providerkit/instances/kubevirt/loadbalancer"
)

func (d *doctor) loadBalancersCommand() *providerCommand {
	p := d.providerCommand(&cobra.Command{
		Use:     "loadbalancers --cloud-provider P --cloud-config FILE --cluster-name NAME",
		Short:   "List the Harvester or KubeVirt load balancers whose Service is gone",
		Example: "  doctor loadbalancers --cloud-provider harvester --cloud-config cloud-config --cluster-name dev",
		Args:    cobra.NoArgs,
	})
	p.Flags().String("cluster-name", "kubernetes", "The cloud-controller-manager's --cluster-name.")
	deleted := p.Flags().Bool("cluster-deleted", false, "The cluster no longer exists, so list all of its load balancers.")
	p.RunE = d.check(func(ctx context.Context, _ []string) error {
		set, err := p.open()
		if err != nil {
			return err
		}
		balancer, ok := set.LoadBalancer.(*loadbalancer.Balancer)
		if !ok {
			return errors.New("this config has no load balancers: only Harvester and KubeVirt do, unless they are turned off")
		}
		var guest kubernetes.Interface
		if !*deleted {
			if guest, err = d.connect(d.target); err != nil {
				return err
			}
		}
		if d.requestTimeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, 2*d.requestTimeout) // one listing in each cluster
			defer cancel()
		}
		orphans, err := balancer.Orphans(ctx, guest)
		if err != nil {
			return err
		}
		d.show(subject{Object: "Cluster " + p.settings.ClusterName, Summary: count(len(orphans), "load balancer") + " with no Service"})
		// Harvester's config file is a kubeconfig of the host cluster, with the right to delete.
		var host location
		if p.provider == "harvester" {
			host.kubeconfig = p.config
		}
		for _, o := range orphans {
			d.find(orphanFinding(o, host))
		}
		return nil
	})
	return p
}

func orphanFinding(o loadbalancer.Orphan, host location) finding {
	service := "its Service"
	if o.ServiceName != "" {
		service += " " + o.ServiceNamespace + "/" + o.ServiceName
	}
	f := finding{
		Object: "LoadBalancer " + o.Namespace + "/" + o.Name, Reason: "OrphanedLoadBalancer",
		Cause:   "it holds " + cmp.Or(o.Address, "no address") + ", and " + service + " is gone, was created again, or is no longer a load balancer",
		Fix:     "delete it in the host cluster",
		Command: host.kubectl("delete", o.Resource, o.Name, "-n", o.Namespace),
	}
	if o.Doubt != "" {
		f.Warning, f.Cause, f.Fix = true, f.Cause+"; but "+o.Doubt, "make sure that nothing uses it, and then "+f.Fix
	}
	return f
}
