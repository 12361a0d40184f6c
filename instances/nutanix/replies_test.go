package nutanix_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/nutanix"
	"github.com/providerkit/providerkit/internal/testenv"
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

func recorded(t *testing.T, name string) string {
	t.Helper()
	path, ok := testenv.Corpus(name)
	if !ok {
		t.Skip("PROVIDERKIT_CORPUS is not set")
	}
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func TestRecordedV3Replies(t *testing.T) {
	const id = "bdbbad7a-a401-4f9a-a789-2b8406905b56"
	replies := map[string]string{
		"/vms/" + id: recorded(t, "prism-v3/vm-get.json"), "/vms/list": recorded(t, "prism-v3/vms-list.json"),
		"/clusters/list": recorded(t, "prism-v3/clusters-list.json"), "/prism_central": recorded(t, "prism-v3/prism-central-get.json"),
		"/users/me": "{}",
	}
	c, _ := offline(func(r *http.Request) *http.Response {
		if body, ok := replies[strings.TrimPrefix(r.URL.Path, "/api/nutanix/v3")]; ok {
			return response(http.StatusOK, body)
		}
		return response(http.StatusNotFound, "")
	})
	r := open(t, c)
	listed, err := r.List(t.Context())
	must(t, err)
	for _, in := range []instances.Instance{listed[0], r.describe(instances.Node{ProviderID: "nutanix://" + id}).Instance} {
		got := fmt.Sprintln(in.ProviderID, in.SystemUUIDs, in.Name, in.State, in.Region, in.Zone, summary(in.NICs))
		want := "nutanix://" + id + " [" + id + "] test-vm stopped ncn-dev-pc ncn-dev-sandbox " +
			"50:6b:8d:24:19:54 b2e46975-2cde-4a49-9dda-815eb4fcd679 assigned=10.23.129.96\n"
		if got != want {
			t.Errorf("\n got %swant %s", got, want)
		}
	}
	expectProducts := func(want string) {
		t.Helper()
		if report, err := r.Report(t.Context()); err != nil || fmt.Sprint(report.Products) != want {
			t.Errorf("got %v, %v; want %s", report.Products, err, want)
		}
	}
	expectProducts("[{Prism Central  pc.2024.1.0.1} {AOS cluster ganon 6.5.4.5}]")
	delete(replies, "/prism_central")
	expectProducts("[{Prism Central  2024.1} {AOS cluster ganon 6.5.4.5}]")
	replies["/clusters/list"] = `{"metadata":{"total_matches":1},"entities":[` + recorded(t, "prism-v3/cluster-get.json") + `]}`
	expectProducts("[{Prism Central  } {AOS cluster ganon 6.5.4.5}]")
}

func TestRecordedV4Replies(t *testing.T) {
	const missing = "3fbf7e7f-509d-4612-b58a-c28eb2f5fc39"
	nics, notFound := recorded(t, "prism-v4/nics-v4.1-on-aos-7.0.json"), recorded(t, "prism-v4/vm-not-found.json")
	c, _ := offline(func(r *http.Request) *http.Response {
		switch {
		case !strings.Contains(r.URL.Path, "/v4.1/") && !strings.Contains(r.URL.Path, "/v4.0/"):
			return response(http.StatusNotFound, "")
		case strings.HasSuffix(r.URL.Path, uuidA.String()):
			return response(http.StatusOK, `{"data":{"extId":"`+uuidA.String()+`","nics":`+nics+`}}`)
		case strings.Contains(r.URL.Path, "/vms/"):
			return response(http.StatusNotFound, notFound)
		}
		return response(http.StatusOK, emptyListing)
	})
	r := open(t, c)
	got := summary(r.describe(instances.Node{ProviderID: "nutanix://" + uuidA.String()}).Instance.NICs)
	if want := "50:6b:8d:d4:e5:5b d3d07af6-53ea-4899-8f51-6ee402490153 assigned=172.20.11.72"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	wantAbsent(t, r, instances.Node{ProviderID: "nutanix://" + missing})
	// The reply names a VM, and not this one.
	wantUnknown(t, r, gone)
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
