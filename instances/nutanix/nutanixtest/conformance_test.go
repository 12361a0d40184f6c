package nutanixtest_test

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/nutanix"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
)

// inProcess hands its drivers' requests straight to the server's handler, since a sweep makes thousands.
// Package nutanix runs the suite over HTTPS.
type inProcess struct{ *nutanixtest.Server }

func serveInProcess(t *testing.T, profile nutanixtest.Profile) inProcess {
	s, err := nutanixtest.NewServer(nutanixtest.Options{Profile: profile, APIKey: profile == nutanixtest.V4Only})
	must(t, err)
	t.Cleanup(s.Close)
	return inProcess{s}
}

func (p inProcess) NewDriver() (instances.Driver, error) {
	c := p.Config()
	c.TrustBundle, c.Transport = nil, p
	return nutanix.New(c)
}

func (p inProcess) RoundTrip(r *http.Request) (resp *http.Response, err error) {
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	defer func() {
		switch cause := recover(); cause {
		case nil:
		case http.ErrAbortHandler:
			err = cmp.Or(r.Context().Err(), io.EOF)
		default:
			panic(cause)
		}
	}()
	received, w := *r, httptest.NewRecorder()
	if received.Body == nil {
		received.Body = http.NoBody
	}
	p.Handler().ServeHTTP(w, &received)
	return w.Result(), nil
}

func TestEveryProfileConforms(t *testing.T) {
	t.Parallel()
	for _, profile := range nutanixtest.Profiles() {
		t.Run(string(profile), func(t *testing.T) {
			t.Parallel()
			instancestest.Run(t, serveInProcess(t, profile))
		})
	}
}

// The profile HiddenFromV4 sweeps the road through v3.
func TestFaultsNeverHideAVMFoundLateInTheChain(t *testing.T) {
	t.Parallel()
	const original = "a0010203-0405-0607-0000-00000000000a"
	for name, test := range map[string]struct {
		profile nutanixtest.Profile
		vm      nutanixtest.VM
		node    string
	}{
		"by BIOS UUID":            {nutanixtest.PC76, nutanixtest.VM{Name: "vm"}, "named-unlike-its-vm"},
		"by name and attribute":   {nutanixtest.PC75, nutanixtest.VM{Name: "vm", ProviderID: original}, "vm"},
		"by attribute, in a scan": {nutanixtest.PC75, nutanixtest.VM{Name: "vm", ProviderID: original}, "named-unlike-its-vm"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := serveInProcess(t, test.profile)
			n, err := s.Add(test.vm)
			must(t, err)
			must(t, s.FailOver("vm", "pe-2"))
			n.Name = test.node
			instancestest.Sweep(t, s, n)
		})
	}
}
