package proxmox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/driverkit"
	"github.com/providerkit/providerkit/providerid"
)

// A Driver reads one cluster. It is safe for concurrent use.
type Driver struct {
	config    Config
	url       string
	transport http.RoundTripper
	session   driverkit.Session[Credentials, *login]

	mu         sync.Mutex
	identities map[number]identity // by VMID
}

// New returns a driver. It makes no request.
func New(c Config) (*Driver, error) {
	u, err := driverkit.ParseURL(c.URL)
	if err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	if _, err := providerid.New(providerid.SchemeProxmox, c.Region); err != nil {
		return nil, fmt.Errorf("region is %.64q; want a name with no slash or space", c.Region)
	}
	if c.Credentials == nil {
		return nil, errors.New("Config.Credentials is not set")
	}
	transport, err := driverkit.NewTransport(c.CA, c.Insecure)
	if err != nil {
		return nil, fmt.Errorf("the CA: %w", err)
	}
	// Version 8 explains an error only in the status line, which HTTP/2 lacks.
	transport.ForceAttemptHTTP2 = false
	d := &Driver{
		config: c, url: strings.TrimSuffix(u.String(), "/api2/json") + "/api2/json",
		transport: driverkit.LimitReplies(transport, c.MaxReplyBytes), identities: map[number]identity{},
	}
	d.session.Credentials, d.session.Login = c.Credentials, d.login
	return d, nil
}

// Info implements [instances.Driver].
func (d *Driver) Info() instances.Info {
	return instances.Info{
		Name: "proxmox/" + d.config.Region, Scheme: providerid.SchemeProxmox, Key: d.key, ComparableUUID: true, ReusedIDs: true,
		NICsFor: d.config.Agent.nicsFor, AddressesFor: d.config.Agent.policyFor, Hostname: instances.HostnameNodeNameFirst,
	}
}

// key is the UUID or the VMID, whichever the ID holds.
func (d *Driver) key(id providerid.ID) (string, error) {
	switch p, err := providerid.ParseProxmox(id); {
	case err != nil:
		return "", err
	case p.VMID == 0:
		return p.UUID.String(), nil
	case p.Region != "" && p.Region != d.config.Region:
		return "", instances.ErrNotManaged
	default:
		return strconv.Itoa(p.VMID), nil
	}
}

// List implements [instances.Driver], at the cost of a request or two for each VM. It leaves out templates.
func (d *Driver) List(ctx context.Context) ([]instances.Instance, error) {
	s, err := d.survey(ctx)
	if err != nil {
		return nil, err
	}
	all, err := s.identifyAll(ctx, s.vms, afresh)
	if err != nil {
		return nil, err
	}
	return s.describeAll(ctx, all)
}

// Find implements [instances.Driver].
func (d *Driver) Find(ctx context.Context, q instances.Query) ([]instances.Instance, error) {
	find, err := d.Scan(ctx, 1)
	if err != nil {
		return nil, err
	}
	return find(ctx, q)
}

// Scan implements [instances.Scanner]: the searches share one listing, and read each VM's config once.
func (d *Driver) Scan(ctx context.Context, _ int) (instances.FindFunc, error) {
	s, err := d.survey(ctx)
	if err != nil {
		return nil, err
	}
	return s.find, nil
}

// FindAll implements [instances.Batcher].
func (d *Driver) FindAll(ctx context.Context, queries []instances.Query) ([]instances.Instance, error) {
	s, err := d.survey(ctx)
	if err != nil {
		return nil, err
	}
	return s.findAll(ctx, queries)
}

// Sees implements [instances.Witness]. Find has checked the VMID in a way that ignores permissions.
// There is no such check for a UUID, so a Node that has only that, and whose VM was never seen, is held.
func (d *Driver) Sees(_ context.Context, last instances.Place) (bool, error) {
	return len(vmids(instances.Query{Key: last.Key, Ref: last.Ref})) > 0, nil
}

// Close implements [instances.Closer]. Proxmox has no logout.
func (d *Driver) Close(ctx context.Context) error {
	defer (&http.Client{Transport: d.transport}).CloseIdleConnections()
	return d.session.Close(ctx)
}
