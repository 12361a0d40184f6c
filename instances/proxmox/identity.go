package proxmox

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/providerid"
)

// An identity is what a VM's config says of it. The listing has none of it.
type identity struct {
	uuid   providerid.UUID
	sku    string
	nics   []netconfig.NIC
	others string // the MACs that the agent showed beside those of nics
	read   time.Time
	unread error // why there is nothing else
}

// A sighting is a VM with its identity.
type sighting struct {
	*guest
	identity
}

// A freshness says when an identity from an earlier survey will do.
type freshness uint8

const (
	afresh freshness = iota
	// sameBoot takes it if the VM has been up since: only a new QEMU process can have another UUID.
	sameBoot
	// orStopped also takes that of a stopped VM for a while, since no new kubelet runs there.
	orStopped
)

func (f freshness) accepts(g *guest, id identity) bool {
	age := time.Since(id.read)
	return (f >= sameBoot && age.Seconds() < float64(g.Uptime)) || (f == orStopped && g.Status == "stopped" && age < 10*time.Minute)
}

func (s *survey) identify(ctx context.Context, g *guest, f freshness) (sighting, error) {
	if s.offline[g.Node] {
		return sighting{g, identity{unread: fmt.Errorf("its host %s is offline", g.Node)}}, nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.fresh != nil {
		return sighting{g, *g.fresh}, nil
	}
	s.mu.Lock()
	id, known := s.identities[g.VMID]
	s.mu.Unlock()
	if known && f.accepts(g, id) {
		return sighting{g, id}, nil
	}
	began := time.Now()
	// Without current, the reply has the changes that wait for the next start.
	config, err := get[map[string]json.RawMessage](ctx, s.Driver, g.path()+"/config?current=1")
	if err != nil && !aboutOneVM(err) {
		return sighting{}, err
	}
	id = parseConfig(config)
	if id.read, id.unread, g.fresh = began, err, &id; err == nil {
		s.remember(g, id)
	}
	return sighting{g, id}, nil
}

func (d *Driver) remember(g *guest, id identity) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.identities[g.VMID] = id
}

func (s *survey) identifyAll(ctx context.Context, vms []*guest, f freshness) ([]sighting, error) {
	return each(ctx, vms, func(ctx context.Context, g *guest) (sighting, error) { return s.identify(ctx, g, f) })
}

var typeName = regexp.MustCompile(`^[a-zA-Z0-9_.-]+$`)

func parseConfig(config map[string]json.RawMessage) (id identity) {
	properties := func(key string) map[string]string {
		var text string
		_ = json.Unmarshal(config[key], &text) // a missing key has none
		values := map[string]string{}
		for item := range strings.SplitSeq(text, ",") {
			if name, value, ok := strings.Cut(item, "="); ok {
				values[name] = value
			}
		}
		return values
	}
	smbios := properties("smbios1")
	id.uuid, _ = providerid.ParseUUID(smbios["uuid"])
	if sku, err := base64.StdEncoding.DecodeString(smbios["sku"]); err == nil && typeName.Match(sku) {
		id.sku = string(sku)
	}
	const maxNICs = 32
	for i := range maxNICs {
		name := "net" + strconv.Itoa(i)
		device := properties(name)
		// The MAC stands under the name of the device's model.
		for _, value := range device {
			if mac, err := net.ParseMAC(value); err == nil && strings.Contains(value, ":") {
				id.nics = append(id.nics, netconfig.NIC{Name: name, MAC: mac.String(), Network: device["bridge"]})
			}
		}
	}
	return id
}

// each maps items, eight at a time, and stops at the first error.
func each[T, R any](ctx context.Context, items []T, do func(context.Context, T) (R, error)) ([]R, error) {
	results := make([]R, len(items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, item := range items {
		group.Go(func() (err error) {
			results[i], err = do(ctx, item)
			return err
		})
	}
	return results, group.Wait()
}
