// Package loadbalancers lists the load balancers whose Service is gone.
package loadbalancers

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"

	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/check"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/cluster"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/provider"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/report"
	"github.com/providerkit/providerkit/instances/kubevirt/loadbalancer"
)

// Command returns "doctor loadbalancers".
func Command(d *check.Run) *provider.Command {
	p := provider.New(d, &cobra.Command{
		Use:     "loadbalancers --cloud-provider P --cloud-config FILE --cluster-name NAME",
		Short:   "List the Harvester or KubeVirt load balancers whose Service is gone",
		Example: "  doctor loadbalancers --cloud-provider harvester --cloud-config cloud-config --cluster-name dev",
		Args:    cobra.NoArgs,
	})
	p.Flags().String("cluster-name", "kubernetes", "The cloud-controller-manager's --cluster-name.")
	deleted := p.Flags().Bool("cluster-deleted", false, "The cluster no longer exists, so list all of its load balancers.")
	p.RunE = d.Check(func(ctx context.Context, _ []string) error {
		set, err := p.Open()
		if err != nil {
			return err
		}
		balancer, ok := set.LoadBalancer.(*loadbalancer.Balancer)
		if !ok {
			return errors.New("this config has no load balancers: only Harvester and KubeVirt do, unless they are turned off")
		}
		var guest kubernetes.Interface
		if !*deleted {
			if guest, err = d.Connect(); err != nil {
				return err
			}
		}
		if d.RequestTimeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, 2*d.RequestTimeout) // one listing in each cluster
			defer cancel()
		}
		orphans, err := balancer.Orphans(ctx, guest)
		if err != nil {
			return err
		}
		d.Show(report.Subject{Object: "Cluster " + p.Settings.ClusterName, Summary: report.Count(len(orphans), "load balancer") + " with no Service"})
		// Harvester's config file is a kubeconfig of the host cluster, with the right to delete.
		var host cluster.Location
		if p.Provider == "harvester" {
			host.Kubeconfig = p.Config
		}
		for _, o := range orphans {
			d.Find(orphanFinding(o, host))
		}
		return nil
	})
	return p
}

func orphanFinding(o loadbalancer.Orphan, host cluster.Location) report.Finding {
	service := "its Service"
	if o.ServiceName != "" {
		service += " " + o.ServiceNamespace + "/" + o.ServiceName
	}
	f := report.Finding{
		Object: "LoadBalancer " + o.Namespace + "/" + o.Name, Reason: "OrphanedLoadBalancer",
		Cause:   "it holds " + cmp.Or(o.Address, "no address") + ", and " + service + " is gone, was created again, or is no longer a load balancer",
		Fix:     "delete it in the host cluster",
		Command: host.Kubectl("delete", o.Resource, o.Name, "-n", o.Namespace),
	}
	if o.Doubt != "" {
		f.Warning, f.Cause, f.Fix = true, f.Cause+"; but "+o.Doubt, "make sure that nothing uses it, and then "+f.Fix
	}
	return f
}
