package nutanix

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/driverkit"
	"github.com/providerkit/providerkit/providerid"
	"github.com/providerkit/providerkit/version"
)

var (
	v40, v41 = version.MustParse("v4.0"), version.MustParse("v4.1")
	v42, v43 = version.MustParse("v4.2"), version.MustParse("v4.3")
	spoken   = []version.Version{v40, v41, v42, v43}
)

// A namespace is a part of the v4 API with a version of its own.
type namespace struct {
	name  string
	probe string // a collection that each version has
}

const vmsPath = "/ahv/config/vms"

var (
	vmmAPI     = namespace{"vmm", vmsPath}
	clusterAPI = namespace{"clustermgmt", "/config/clusters"}
	prismAPI   = namespace{"prism", "/config/categories"}
)

func (n namespace) path(v version.Version, rest string) string {
	return "/api/" + n.name + "/" + v.String() + rest
}

// negotiate returns the version of n to use, which is zero if Prism has no v4 there.
// What Prism announces only spares probes: a version counts once it has answered.
func (d *Driver) negotiate(ctx context.Context, n namespace) (version.Version, error) {
	announced := sync.OnceValues(func() (version.Version, error) { return d.announced(ctx, n) })
	v, err := version.Negotiate(ctx, spoken, func(ctx context.Context, v version.Version) (version.Support, error) {
		return d.prober.Check(ctx, n.name+" "+v.String(), func(ctx context.Context) (bool, error) {
			highest, err := announced()
			if err != nil || (!highest.IsZero() && v.Compare(highest) > 0) {
				return false, err
			}
			_, err = v4Page[v4Ref](ctx, d.client, n.path(v, n.probe), "", 0, 1)
			if noRoute(err) {
				return false, nil
			}
			return err == nil, err
		})
	})
	if errors.Is(err, version.ErrNoCommonVersion) {
		return version.Version{}, nil
	}
	return v, err
}

const announceTimeout = 10 * time.Second

// announced returns the highest version of n that Prism says it serves, or zero if it does not say.
func (d *Driver) announced(ctx context.Context, n namespace) (version.Version, error) {
	brief, cancel := context.WithTimeout(ctx, announceTimeout)
	defer cancel()
	body, err := d.client.do(brief, request{method: http.MethodOptions, path: "/api/" + n.name + "/unversioned/info"})
	if err != nil && ctx.Err() == nil && !errors.Is(err, instances.ErrUnauthorized) && !driverkit.HasStatus(err, http.StatusTooManyRequests) {
		// Old releases and proxies refuse the call in many ways. If this is an outage, the probes meet it too.
		return version.Version{}, nil
	}
	var reply struct{ Data version.Version }
	if err != nil || json.Unmarshal(body, &reply) != nil {
		return version.Version{}, err
	}
	return reply.Data, nil
}

// A generation is the APIs through which VMs are read now.
type generation struct {
	version version.Version // of vmm; zero if there is only v3
	main    vmAPI
}

func (g generation) hasV4() bool         { return !g.version.IsZero() }
func (g generation) hasAttributes() bool { return g.version.Compare(v42) >= 0 }

// withGeneration calls read, and once more if a route has gone, as after a rollback.
func withGeneration[T any](ctx context.Context, d *Driver, read func(generation) (T, error)) (value T, err error) {
	for range 2 {
		g := generation{main: v3VMs{d.client}}
		if g.version, err = d.vmmVersion(ctx); err != nil {
			return value, err
		}
		if g.hasV4() {
			g.main = v4VMs{d.client, vmmAPI.path(g.version, vmsPath)}
		}
		if value, err = read(g); !noRoute(err) {
			break
		}
		// Also drops each "no" that came from a proxy and not from Prism.
		d.prober.Forget()
	}
	return value, err
}

// askV3 puts a question to v3 beside v4, since v3 can know a VM that v4 does not.
// That v3 is not served is never remembered, and is believed only if it has not answered since the
// last upgrade and v4 still does: otherwise a proxy's 404 would stand for v3's "no such VM".
func (d *Driver) askV3(ctx context.Context, g generation, ask func(vmAPI) ([]vm, error)) (vms []vm, served bool, err error) {
	if vms, err = ask(v3VMs{d.client}); err == nil {
		d.sawV3.Store(true)
		return vms, true, nil
	}
	if noRoute(err) && d.sawV3.Load() {
		// Reading the clusters is what notices an upgrade. If it fails, there has been none that we know of.
		_, _ = d.clusters.get(ctx, nil, d.readClusters)
	}
	if !noRoute(err) || d.sawV3.Load() {
		return nil, true, fmt.Errorf("checking with the v3 API: %w", err)
	}
	_, err = g.main.count(ctx, "")
	return nil, false, err
}

// doubtLostV3 returns nil only if Prism is too new for us to know that it has v3. Every release
// up to vmm v4.3 has, so there a 404 for its routes comes from something in between.
func (d *Driver) doubtLostV3(ctx context.Context) error {
	highest, err := d.announced(ctx, vmmAPI)
	if err == nil && highest.Compare(v43) <= 0 {
		err = errors.New("the v3 API, which can know a VM that v4 does not, is not served; let /api/nutanix/v3 through to Prism Central")
	}
	return err
}

func biosFilter(u providerid.UUID) string {
	return odataAnyOf("biosUuid", u.String(), u.Swapped().String())
}

// filtersBIOS says whether VMs can be searched by BIOS UUID.
func (d *Driver) filtersBIOS(ctx context.Context, g generation) (version.Support, error) {
	// What an older release makes of the filter is not known, and Nutanix's own code does not send it one.
	if g.version.Compare(v43) < 0 {
		return version.Unsupported, nil
	}
	return d.prober.Check(ctx, "the biosUuid filter of "+g.version.String(), func(ctx context.Context) (bool, error) {
		// No VM has this UUID, so a server that finds one is ignoring the filter.
		n, err := g.main.count(ctx, biosFilter(providerid.UUID{0: 1, 6: 0x40, 8: 0x80}))
		if invalidRequest(err) {
			return false, nil
		}
		return n == 0, err
	})
}
