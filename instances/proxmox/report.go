package proxmox

import (
	"cmp"
	"context"
	"errors"

	"github.com/providerkit/providerkit/version"
)

// Report implements [instances.Reporter]. It gives the version, and what the account's rights allow.
func (d *Driver) Report(ctx context.Context) (version.Report, error) {
	about, err := get[struct{ Version string }](ctx, d, "/version")
	if err != nil {
		return version.Report{}, err
	}
	rights, rightsErr := get[map[string]map[string]number](ctx, d, "/access/permissions?path=/vms")
	s, err := d.survey(ctx)
	if err = cmp.Or(rightsErr, err); err != nil {
		return version.Report{}, err
	}
	r := version.Report{Products: []version.Product{{Name: "Proxmox VE", Version: about.Version}}}
	add := func(name string, lacking error, otherwise version.Support) {
		c := version.Capability{Name: name, Support: version.Supported}
		if lacking != nil {
			c.Support, c.Detail = otherwise, lacking.Error()
		}
		r.Capabilities = append(r.Capabilities, c)
	}
	// A right that is missing here may still be granted on a pool or on each VM.
	onAll := func(right, formerly string) error {
		if rights["/vms"][right]+rights["/vms"][formerly] > 0 {
			return nil
		}
		return errors.New("the account lacks " + right + " on /vms, so each Node's VM needs it")
	}
	add("seeing every VM", onAll("VM.Audit", ""), version.Unknown)
	add("proving that a VM is gone", s.stale, version.Unsupported)
	if d.config.Agent.Enabled {
		add("guest addresses", onAll("VM.GuestAgent.Audit", "VM.Monitor"), version.Unknown)
	}
	return r, nil
}
