package main

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/claims"
)

// checkClaims audits Cluster API's IPAddressClaims and IPAddresses, and reports whether there are any.
func (d *doctor) checkClaims(ctx context.Context, c *cluster) (found bool, err error) {
	r, err := claims.Audit(ctx, c.dynamic, c.Discovery(), d.namespace)
	for _, p := range r.Pools {
		s, usage := subject{Object: p.Object.String(), Summary: "has " + count(p.Claims, "IPAddressClaim")}, strconv.Itoa(p.Given)+" held"
		if p.Usage != nil {
			usage = describeUsage(*p.Usage)
		}
		s.note("addresses", usage)
		d.show(s)
	}
	for _, f := range r.Findings {
		switch o := f.Object; f.Kind {
		case ipam.Unreadable:
			d.skip(o.String(), errors.New(f.Message))
		case ipam.Unchecked:
			d.skip("the owner of "+o.String(), errors.New(f.Message))
		case ipam.Missing:
			d.find(finding{Object: o.String(), Reason: string(f.Kind), Cause: f.Message, Fix: f.Fix})
		default:
			// A name can be reused, so no command here deletes: a late paste would free a new machine's address.
			command := c.kubectl("-n", o.Namespace, "describe", strings.ToLower(o.Kind)+".ipam.cluster.x-k8s.io", o.Name)
			d.find(finding{Object: o.String(), Reason: string(f.Kind), Warning: f.Warning, Cause: f.Message, Fix: f.Fix, Command: command})
		}
	}
	return len(r.Pools)+len(r.Findings) > 0, err
}
