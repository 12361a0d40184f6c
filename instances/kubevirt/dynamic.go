package kubevirt

import (
	"errors"
	"net/http"

	"k8s.io/client-go/dynamic"

	"github.com/providerkit/providerkit/instances/driverkit"
)

// DynamicClient returns a client for the host cluster that follows c's rotated credentials and keeps its
// reply limit, as a driver does. It is for packages kubevirtprovision and ipam/harvester. It does no I/O.
func (c Config) DynamicClient() (dynamic.Interface, error) {
	if c.REST == nil {
		return nil, errors.New("the config has no REST, which says how to reach the host cluster")
	}
	host, err := newClient(c)
	if err != nil {
		return nil, err
	}
	current := driverkit.RoundTripFunc(func(r *http.Request) (*http.Response, error) {
		conn, err := host.conns.Get(r.Context())
		if err != nil {
			return nil, err
		}
		return conn.Client.Transport.RoundTrip(r)
	})
	return dynamic.NewForConfigAndClient(host.address(), &http.Client{Transport: current, Timeout: c.REST.Timeout, CheckRedirect: noRedirects})
}
