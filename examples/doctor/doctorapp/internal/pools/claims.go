package pools

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/cluster"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/report"
	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/claims"
)

// checkClaims audits Cluster API's IPAddressClaims and IPAddresses, and reports whether there are any.
func (d *diagnosis) checkClaims(ctx context.Context, c *cluster.Cluster) (found bool, err error) {
	r, err := claims.Audit(ctx, c.Dynamic, c.Discovery(), d.Namespace)
	for _, p := range r.Pools {
		s, usage := report.Subject{Object: p.Object.String(), Summary: "has " + report.Count(p.Claims, "IPAddressClaim")}, strconv.Itoa(p.Given)+" held"
		if p.Usage != nil {
			usage = describeUsage(*p.Usage)
		}
		s.Note("addresses", usage)
		d.Show(s)
	}
	for _, f := range r.Findings {
		switch o := f.Object; f.Kind {
		case ipam.Unreadable:
			d.Skip(o.String(), errors.New(f.Message))
		case ipam.Unchecked:
			d.Skip("the owner of "+o.String(), errors.New(f.Message))
		case ipam.Missing:
			d.Find(report.Finding{Object: o.String(), Reason: string(f.Kind), Cause: f.Message, Fix: f.Fix})
		default:
			// A name can be reused, so no command here deletes: a late paste would free a new machine's address.
			command := c.Kubectl("-n", o.Namespace, "describe", strings.ToLower(o.Kind)+".ipam.cluster.x-k8s.io", o.Name)
			d.Find(report.Finding{Object: o.String(), Reason: string(f.Kind), Warning: f.Warning, Cause: f.Message, Fix: f.Fix, Command: command})
		}
	}
	return len(r.Pools)+len(r.Findings) > 0, err
}
