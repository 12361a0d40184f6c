package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/providerid"
)

// server is a VM as Acme's API gives it. Its guest sees the ID as its system UUID.
type server struct {
	ID     providerid.UUID `json:"id"`
	Name   string          `json:"name"`
	Status string          `json:"status"`
	Zone   string          `json:"zone"`
	IPs    []netip.Addr    `json:"ips"`
}

func (s server) instance() instances.Instance {
	var nic netconfig.NIC
	for _, ip := range s.IPs {
		nic.Addresses = append(nic.Addresses, netconfig.Address{IP: ip})
	}
	return instances.Instance{
		ProviderID:  providerid.MustParse("acme://" + s.ID.String()),
		SystemUUIDs: []providerid.UUID{s.ID},
		Ref:         s.ID.String(),
		Name:        s.Name,
		Zone:        s.Zone,
		State:       map[string]instances.State{"on": instances.Running, "off": instances.Stopped}[s.Status],
		NICs:        []netconfig.NIC{nic},
	}
}

// driver reads the VMs of one Acme endpoint.
type driver struct {
	endpoint *url.URL
	token    func() (string, error) // called for each request, so that rotation needs no restart
}

func (d *driver) Info() instances.Info {
	return instances.Info{
		Name:           "acme/" + d.endpoint.Host,
		Scheme:         "acme",
		ComparableUUID: true,
		Key: func(id providerid.ID) (string, error) {
			uuid, err := providerid.ParseUUID(id.Path())
			return uuid.String(), err
		},
	}
}

func (d *driver) List(ctx context.Context) ([]instances.Instance, error) {
	return d.search(ctx, nil)
}

func (d *driver) Find(ctx context.Context, q instances.Query) ([]instances.Instance, error) {
	return d.search(ctx, url.Values{
		"id":   {q.Key, q.Ref, q.SystemUUID.String(), q.SystemUUID.Swapped().String()},
		"name": {q.Name},
	})
}

// search returns the VMs that match any of the filters, or all if there is none.
func (d *driver) search(ctx context.Context, filters url.Values) ([]instances.Instance, error) {
	token, err := d.token()
	if err != nil {
		return nil, err
	}
	address := d.endpoint.JoinPath("v1/servers").String() + "?" + filters.Encode()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()

	var reply struct{ Servers []server }
	switch err := json.NewDecoder(io.LimitReader(resp.Body, 256<<20)).Decode(&reply); {
	case resp.StatusCode == http.StatusUnauthorized:
		return nil, instances.ErrUnauthorized
	case resp.StatusCode != http.StatusOK: // a 404 too, which could be a proxy's
		return nil, fmt.Errorf("searching servers: %s", resp.Status)
	case err != nil:
		return nil, fmt.Errorf("reading servers: %w", err)
	case reply.Servers == nil: // only an empty list says "no such VM"
		return nil, errors.New("the reply has no list of servers")
	}
	var found []instances.Instance
	for _, s := range reply.Servers {
		if s.ID.IsZero() {
			return nil, fmt.Errorf("the server %q has no ID", s.Name)
		}
		found = append(found, s.instance())
	}
	return found, nil
}
