package kubevirt

import (
	"errors"
	"net/http"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// DynamicClient returns a client for the host cluster that follows c's rotated credentials and keeps its
// reply limit, as a driver does. It is for packages kubevirtprovision and ipam/harvester. It does no I/O.
func (c Config) DynamicClient() (dynamic.Interface, error) {
	if c.REST == nil {
		return nil, errors.New("the config has no REST, which says how to reach the host cluster")
	}
	conns, err := newClient(c)
	if err != nil {
		return nil, err
	}
	client, err := dynamic.NewForConfigAndClient(&rest.Config{Host: conns.base.String(), QPS: -1}, &http.Client{
		Transport: currentTransport{conns}, Timeout: c.REST.Timeout,
		// The transport would send the token wherever a redirect led.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	if err != nil {
		return nil, err
	}
	return client, nil
}

// A currentTransport sends each request with the credentials of the moment.
type currentTransport struct{ client *client }

func (t currentTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	conn, err := t.client.conns.Get(r.Context())
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close()
		}
		return nil, err
	}
	return conn.http.Transport.RoundTrip(r)
}
