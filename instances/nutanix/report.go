package nutanix

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/version"
)

const productAOS = "AOS"

// In v4, only the newer shape of NIC has IPv6 addresses.
var ipv6Needs = []version.Requirement{
	{Feature: "IPv6", Product: version.ProductPrismCentral, Min: "7.3"},
	{Feature: "IPv6", Product: productAOS, Min: "7.3"},
}

// Report implements [instances.Reporter]. It asks afresh, and so brings the driver up to date too.
// Requirements are checked only for what the [Config] asks for by name.
func (d *Driver) Report(ctx context.Context) (version.Report, error) {
	d.prober.Forget()
	d.clusters.expire()
	r, err := withGeneration(ctx, d, func(g generation) (version.Report, error) {
		if _, err := g.main.count(ctx, ""); err != nil {
			return version.Report{}, err
		}
		return version.Report{Products: d.products(ctx), APIs: d.apis(ctx), Capabilities: d.capabilities(ctx, g)}, ctx.Err()
	})
	if err != nil {
		return version.Report{}, fmt.Errorf("probing Prism Central: %w", err)
	}
	if slices.Contains(d.config.Addresses.Families, netconfig.IPv6) {
		r.Unmet = version.Check(r.Products, ipv6Needs...)
	}
	return r, nil
}

// products leaves out what the user may not read.
func (d *Driver) products(ctx context.Context) []version.Product {
	products := []version.Product{{Name: version.ProductPrismCentral, Version: d.centralVersion(ctx)}}
	clusters, _ := d.clusters.get(ctx, nil, d.readClusters)
	for _, c := range slices.SortedFunc(maps.Values(clusters), func(a, b cluster) int { return cmp.Compare(a.name, b.name) }) {
		if c.central {
			products[0].Version = firstVersion(products[0].Version, c.version)
		} else {
			products = append(products, version.Product{Name: productAOS, Where: "cluster " + c.name, Version: c.version})
		}
	}
	return products
}

func (d *Driver) centralVersion(ctx context.Context) string {
	text, _ := readFrom(ctx, d, prismAPI, func(root string) (string, error) {
		p, err := call(ctx, d.client, get(root+"/config/domain-managers"), v4Listing[v4Cluster].page)
		return firstVersion(convert(p.items, func(w v4Cluster) string { return w.Config.BuildInfo.Version })...), err
	}, func() (string, error) {
		type central struct{ Resources struct{ Version string } }
		return call(ctx, d.client, get(v3Root+"/prism_central"), func(w central) (string, error) { return w.Resources.Version, nil })
	})
	return text
}

func (d *Driver) apis(ctx context.Context) []version.API {
	return convert([]namespace{vmmAPI, clusterAPI, prismAPI}, func(n namespace) version.API {
		v, err := d.negotiate(ctx, n)
		if err != nil {
			return version.API{Name: n.name, Version: version.Unknown.String()}
		}
		return version.API{Name: n.name, Version: cmp.Or(v.String(), "v3")}
	})
}

func (d *Driver) capabilities(ctx context.Context, g generation) []version.Capability {
	bios, biosErr := d.filtersBIOS(ctx, g)
	_, v3Err := v3VMs{d.client}.count(ctx, "")
	hasV3 := v3Err == nil
	if noRoute(v3Err) {
		v3Err = nil
	}
	_, clustersErr := d.clusters.get(ctx, nil, d.readClusters)
	return []version.Capability{
		capability("v3 API", hasV3, v3Err, "a miss in v4 is not checked there"),
		capability("search by BIOS UUID", bios == version.Supported, biosErr,
			fmt.Sprintf("among more than %d VMs, one whose BIOS UUID is not its extId needs its Node's name", scanLimit)),
		capability("custom attributes", g.hasAttributes(), nil, "the providerid attribute and the metro label need vmm "+v42.String()),
		capability("cluster list", true, clustersErr, ""),
	}
}

func capability(name string, has bool, err error, without string) version.Capability {
	switch {
	case err != nil:
		return version.Capability{Name: name, Detail: err.Error()}
	case has:
		return version.Capability{Name: name, Support: version.Supported}
	}
	return version.Capability{Name: name, Support: version.Unsupported, Detail: without}
}
