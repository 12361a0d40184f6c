package nutanix_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/nutanix"
	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/providerid"
)

// v4VM has a NIC of each shape, and no power state.
const v4VM = `{"data":{"extId":"A0010203-0405-0607-0000-00000000000A","name":"vm","nics":[
	{"backingInfo":{"macAddress":"50:6B:8D:00:00:01"},"networkInfo":{"subnet":{"extId":"s1"},
		"ipv4Config":{"ipAddress":{"value":"192.0.2.1","prefixLength":32},"secondaryIpAddressList":[{"value":"192.0.2.2"}]}}},
	{"nicBackingInfo":{"macAddress":"50:6b:8d:00:00:02"},"nicNetworkInfo":{"$objectType":"vmm.v4.ahv.config.DpOffloadNicNetworkInfo",
		"ipv4Config":{},"ipv4Info":{"learnedIpAddresses":[{"value":"192.0.2.3"},{"value":"192.0.2.4"},{},null,{"value":"junk"}]},
		"ipv6Info":{"learnedIpv6Addresses":[{"value":"2001:db8::1"}]}},
	 "networkInfo":{"ipv4Config":{"ipAddress":{"value":"192.0.2.4"}}}},
	{"nicNetworkInfo":{"$objectType":"vmm.v4.ahv.config.SriovNicNetworkInfo","vlanId":7}},
	null]}}`

const v3VM = `{"metadata":{"uuid":"a0010203-0405-0607-0000-00000000000a"},"status":{"name":"vm","resources":{"nic_list":[
	{"mac_address":"50:6b:8d:00:00:01","subnet_reference":{"uuid":"s1"},"ip_endpoint_list":[
		{"ip":"192.0.2.9","type":"LEARNED"},{"ip":"192.0.2.1","type":"ASSIGNED"},{"ip":"192.0.2.2","type":"ASSIGNED"},{}]},{}]}}}`

func summary(nics []netconfig.NIC) string {
	var lines []string
	for _, nic := range nics {
		words := []string{nic.MAC, nic.Network}
		for _, a := range nic.Addresses {
			kind := map[netconfig.Origin]string{netconfig.Assigned: "assigned", netconfig.Learned: "learned"}[a.Origin]
			if a.Secondary {
				kind = "secondary"
			}
			words = append(words, kind+"="+a.IP.String())
		}
		lines = append(lines, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	return strings.Join(lines, "|")
}

func TestNICsReadsEveryShape(t *testing.T) {
	const fromV4 = "50:6b:8d:00:00:01 s1 assigned=192.0.2.1 secondary=192.0.2.2|" +
		"50:6b:8d:00:00:02 learned=192.0.2.3 assigned=192.0.2.4 learned=2001:db8::1||"
	for text, want := range map[string]string{
		v4VM:                                fromV4,
		v4VM[len(`{"data":`) : len(v4VM)-1]: fromV4,
		v4VM[strings.Index(v4VM, "["):][:len(v4VM)-2-strings.Index(v4VM, "[")]: fromV4,
		v3VM:            "50:6b:8d:00:00:01 s1 learned=192.0.2.9 assigned=192.0.2.1 secondary=192.0.2.2|",
		`{"extId":"a"}`: "",
	} {
		if nics, err := nutanix.NICs([]byte(text)); err != nil || summary(nics) != want {
			t.Errorf("%.30s:\n got %s, %v\nwant %s", text, summary(nics), err, want)
		}
	}
	for _, text := range []string{"", "null", "{}", "<html>", `{"data":{"error":[]}}`, `{"nics":7}`} {
		_, err := nutanix.NICs([]byte(text))
		wantError(t, err, "reading a Prism VM")
	}
}

func TestAddressThatOneReportLacksIsFilledFromAnother(t *testing.T) {
	const (
		id   = "a0010203-0405-0607-0000-00000000000a"
		inV4 = `{"extId":"` + id + `","name":"vm","powerState":"ON","nics":[{"extId":"n1"},{"backingInfo":{"macAddress":"50:6b:8d:00:00:02"}}]}`
		inV3 = `{"metadata":{"uuid":"` + id + `"},"status":{"resources":{"power_state":"ON","nic_list":[{"uuid":"n1"},{"mac_address":"50:6b:8d:00:00:02"}]}},
			"spec":{"resources":{"nic_list":[
				{"mac_address":"50:6b:8d:00:00:02","subnet_reference":{"uuid":"s2"},"ip_endpoint_list":[{"ip":"192.0.2.2","type":"ASSIGNED"}]},
				{"uuid":"n1","subnet_reference":{"uuid":"s1"},"ip_endpoint_list":[{"ip":"192.0.2.1","type":"LEARNED"}]},
				{"uuid":"not yet attached","ip_endpoint_list":[{"ip":"192.0.2.3","type":"ASSIGNED"}]}]}}}`
	)
	c, _ := offline(func(r *http.Request) *http.Response {
		for end, body := range map[string]string{
			"/config/vms/" + id: `{"data":` + inV4 + `}`, "/config/vms": `{"data":[` + inV4 + `],"metadata":{"totalAvailableResults":1}}`,
			"/v3/vms/" + id: inV3, "/v3/vms/list": `{"entities":[` + inV3 + `],"metadata":{"total_matches":1}}`,
		} {
			if strings.HasSuffix(r.URL.Path, end) {
				return response(http.StatusOK, body)
			}
		}
		return response(http.StatusOK, emptyListing)
	})
	d, err := nutanix.New(c)
	must(t, err)
	listed, err := d.List(t.Context())
	must(t, err)
	found, err := d.Find(t.Context(), instances.Query{Key: id})
	must(t, err)
	for _, vms := range [][]instances.Instance{listed, found} {
		if len(vms) != 1 || vms[0].API != "v4" || summary(vms[0].NICs) != "s1|50:6b:8d:00:00:02 s2 assigned=192.0.2.2" {
			t.Errorf("got %+v", vms)
		}
	}
}

var seeds = []string{
	v4VM, v3VM, emptyListing, "", "null", "[null]", `{"data":"v4.1"}`, `{"data":[null,{}],"metadata":{"totalAvailableResults":2}}`,
	`{"entities":[null,` + v3VM + `],"metadata":{"total_matches":2}}`, `{"metadata":{"total_matches":-1}}`,
	`{"data":[{"extId":"a","customAttributes":["providerid:a/b",""],"categories":[null],"host":{"extId":"h"}}],"metadata":{"totalAvailableResults":1}}`,
	`{"data":{"error":[{"errorGroup":"VM_NOT_FOUND"}]}}`, `{"data":{"error":{"statusCode":400}}}`, `{"message_list":[null]}`,
}

func FuzzNICs(f *testing.F) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		nics, _ := nutanix.NICs(data)
		for _, nic := range nics {
			seen := map[string]bool{}
			for _, a := range nic.Addresses {
				if !a.IP.IsValid() || seen[a.IP.String()] {
					t.Fatalf("%v is invalid or repeated", a.IP)
				}
				seen[a.IP.String()] = true
			}
		}
	})
}

// FuzzReplies gives one body to every kind of request, and so to every decoder.
func FuzzReplies(f *testing.F) {
	for _, seed := range seeds {
		for mode := range uint8(4) {
			f.Add(seed, mode&1 == 1, mode&2 == 2)
		}
	}
	f.Fuzz(func(t *testing.T, body string, v3Only, notFound bool) {
		c, _ := offline(func(r *http.Request) *http.Response {
			switch {
			case v3Only && !strings.Contains(r.URL.Path, "/v3/"):
				return response(http.StatusNotFound, "")
			case notFound && strings.Contains(r.URL.Path, "/vms/a"):
				return response(http.StatusNotFound, body)
			case r.URL.Query().Get("$limit") == "1", notFound:
				return response(http.StatusOK, emptyListing)
			}
			return response(http.StatusOK, body)
		})
		c.CustomLabels, c.Categories = true, &nutanix.TopologyCategories{Zone: "zone"}
		d, err := nutanix.New(c)
		must(t, err)
		_, _ = d.Report(t.Context())
		listed, _ := d.List(t.Context())
		found, err := d.Find(t.Context(), instances.Query{Key: uuidA.String(), Name: "vm"})
		saysSo := strings.Contains(body, "_NOT_FOUND") || strings.Contains(body, "VMM-30100") || strings.Contains(body, `\u`)
		if notFound && err == nil && !saysSo {
			t.Fatalf("a 404 with %q proved absence", body)
		}
		for _, in := range append(listed, found...) {
			if _, err := providerid.ParseNutanix(in.ProviderID); in.Ref == "" || (err != nil && in.Incomplete == "") {
				t.Fatalf("got %+v", in)
			}
		}
	})
}
