package kubevirt

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apiversion "k8s.io/apimachinery/pkg/version"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/providerkit/providerkit/instances/kubevirt/internal/translate"
	"github.com/providerkit/providerkit/version"
)

// Report implements [instances.Reporter]. A version that the account may not read is left empty.
func (d *Driver) Report(ctx context.Context) (version.Report, error) {
	vms, err := d.vms.count(ctx)
	if err != nil {
		return version.Report{}, err
	}
	vmis, err := d.vmis.page(ctx, sampleSize, "")
	if err != nil {
		return version.Report{}, err
	}
	report := version.Report{
		APIs: []version.API{{Name: virtv1.GroupVersion.Group, Version: virtv1.GroupVersion.Version}},
		Products: []version.Product{
			{Name: "Kubernetes", Version: d.gitVersion(ctx, "/version")},
			{Name: "KubeVirt", Version: d.gitVersion(ctx, "/apis/subresources.kubevirt.io/v1/version")},
		},
	}
	absence := version.Capability{Name: "proof of absence", Support: version.Supported}
	if vms+len(vmis.Items) == 0 {
		if err := d.checkEmptyNamespace(ctx); err != nil {
			absence.Support, absence.Detail = version.Unknown, err.Error()
		}
	}
	var sample []*machine
	for i := range vmis.Items {
		if m := (&machine{Machine: translate.Machine{VMI: &vmis.Items[i]}}); validName(m.Name()) {
			sample = append(sample, m)
		}
	}
	if d.cfg.harvester() {
		report.Products = append(report.Products, version.Product{Name: "Harvester", Version: d.harvesterVersion(ctx)})
		report.Capabilities = []version.Capability{absence, d.probeGuests(ctx, sample)}
	} else {
		report.Capabilities = []version.Capability{absence, d.probeHosts(ctx, sample)}
	}
	return report, ctx.Err()
}

// sampleSize is how many VMIs Report looks through for one to probe with.
const sampleSize = 50

func (d *Driver) gitVersion(ctx context.Context, path string) string {
	info, err := fetch[apiversion.Info](ctx, d.client, request{path: path})
	if err != nil {
		return ""
	}
	return info.GitVersion
}

func (d *Driver) harvesterVersion(ctx context.Context) string {
	type setting struct {
		Value string `json:"value"`
	}
	s, err := fetch[setting](ctx, d.client, request{path: "/apis/harvesterhci.io/v1beta1/settings/server-version"})
	if err != nil {
		return ""
	}
	return s.Value
}

func (d *Driver) probeGuests(ctx context.Context, sample []*machine) version.Capability {
	const name = "guest hostnames"
	i := slices.IndexFunc(sample, (*machine).canBeAsked)
	switch {
	case d.cfg.DisableGuestHostnames:
		return version.Capability{Name: name, Detail: "turned off in the config"}
	case i < 0:
		return version.Capability{Name: name, Detail: "found no VM made by Rancher whose guest agent could be asked"}
	}
	_, err := d.guests.hostname(ctx, sample[i].Name())
	return capability(name, err)
}

func (d *Driver) probeHosts(ctx context.Context, sample []*machine) version.Capability {
	const name = "zone and region"
	i := slices.IndexFunc(sample, func(m *machine) bool { return m.host() != "" })
	switch {
	case d.cfg.DisableTopology:
		return version.Capability{Name: name, Detail: "turned off in the config"}
	case i < 0:
		return version.Capability{Name: name, Detail: "found no running VM whose host could be read"}
	}
	_, err := d.hosts.nodes.get(ctx, sample[i].host())
	return capability(name, err)
}

// capability takes only a refusal for a "no".
func capability(name string, err error) version.Capability {
	switch {
	case err == nil:
		return version.Capability{Name: name, Support: version.Supported}
	case apierrors.IsForbidden(err):
		return version.Capability{Name: name, Support: version.Unsupported, Detail: err.Error()}
	}
	return version.Capability{Name: name, Detail: err.Error()}
}
