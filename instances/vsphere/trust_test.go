package vsphere_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/vsphere"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

func TestInsecureDoesNotOverrideAVCentersOwnPin(t *testing.T) {
	s := newServer(t, vspheretest.Options{})
	host, port, err := net.SplitHostPort(s.Config().Server)
	must(t, err)
	creds := ok(s.Config().Credentials(t.Context()))
	wrong := strings.Repeat("AB:", 19) + "AB"
	expand := strings.NewReplacer("PIN", "thumbprint: '"+wrong+"'", "WRONG", wrong, "HOST", host, "OFF", "insecureFlag: true").Replace
	for _, c := range []struct {
		global, vcenters, environ string
		logsIn, remarked          bool
	}{
		{"", "a: {server: HOST, PIN}", "", false, false},
		{"OFF", "a: {server: HOST, PIN}", "", false, true},
		{"", "a: {server: HOST, PIN}", "VSPHERE_INSECURE=true", false, true},
		{"server: HOST, PIN", "", "VSPHERE_INSECURE=true", false, true},
		{"server: HOST, OFF", "", "VSPHERE_THUMBPRINT=WRONG", false, true},
		{"", "HOST: {PIN}", "VSPHERE_VCENTER_1=HOST VCENTER_1_INSECURE=true", false, true},
		{"server: HOST, OFF", "a: {server: HOST, datacenters: [a], PIN}", "", false, true},
		{"OFF", "a: {server: HOST}, b: {server: HOST, PIN}", "", false, true},
		// Those that plainly ask for it, as the stock controller reads them.
		{"OFF", "a: {server: HOST}", "", true, false},
		{"PIN", "a: {server: HOST, OFF}", "", true, false},
		{"", "a: {server: HOST, OFF, PIN}", "", true, true},
		{"OFF, PIN", "a: {server: HOST}", "", true, true},
	} {
		remarked := false
		text := fmt.Sprintf("global: {port: %s, user: %q, password: %q, %s}\nvcenter: {%s}", port, creds.Username, creds.Password, expand(c.global), expand(c.vcenters))
		configs := ok(load(t, text, vsphere.LoadOptions{
			Environ:  strings.Fields(expand(c.environ)),
			OnRemark: func(r instances.Remark) { remarked = r.Kind == instances.RemarkConflict },
		}))
		before, _ := s.Logins()
		for _, cfg := range configs {
			d := ok(vsphere.New(cfg))
			_, _ = d.List(t.Context())
			must(t, d.Close(t.Context()))
		}
		if after, _ := s.Logins(); (after > before) != c.logsIn || remarked != c.remarked {
			t.Errorf("%+v: %d logins, remarked: %t", c, after-before, remarked)
		}
	}
}
