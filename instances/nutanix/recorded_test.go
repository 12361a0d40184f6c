package nutanix_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/internal/testenv"
)

// serving answers by how the path ends, and otherwise as a route that does not exist.
func serving(t *testing.T, root string, replies map[string]string) rig {
	c, _ := offline(func(r *http.Request) *http.Response {
		for suffix, body := range replies {
			if strings.Contains(r.URL.Path, root) && strings.HasSuffix(r.URL.Path, suffix) {
				return response(http.StatusOK, body)
			}
		}
		return response(http.StatusNotFound, "")
	})
	return open(t, c)
}

// wantFirstVM checks one VM, both as listed and as found by its ID.
func wantFirstVM(t *testing.T, r rig, count int, id, want string) {
	t.Helper()
	listed, err := r.List(t.Context())
	if err != nil || len(listed) != count {
		t.Fatalf("listed %d VMs, %v; want %d", len(listed), err, count)
	}
	for _, in := range []instances.Instance{listed[0], r.describe(instances.Node{ProviderID: "nutanix://" + id}).Instance} {
		got := fmt.Sprintln(in.ProviderID, in.SystemUUIDs, in.Name, in.State, in.Region, in.Zone, summary(in.NICs))
		if want := "nutanix://" + id + " [" + id + "] " + want + "\n"; got != want {
			t.Errorf("\n got %swant %s", got, want)
		}
	}
}

func wantProducts(t *testing.T, r rig, want string) {
	t.Helper()
	if report, err := r.Report(t.Context()); err != nil || fmt.Sprint(report.Products) != want {
		t.Errorf("got %v, %v; want %s", report.Products, err, want)
	}
}

func TestRecordedV3Replies(t *testing.T) {
	testenv.Replies(t, func(t *testing.T, recorded bool, read func(string) string) {
		id, vm := "11111111-0000-4000-8000-000000000001", "worker-1 running central lab 50:6b:8d:00:00:01 subnet-1 assigned=192.0.2.10"
		count, central, short, aos := 1, "pc.2023.4.0.2", "2023.4", "{AOS cluster lab 6.8.1}"
		if recorded {
			id = "bdbbad7a-a401-4f9a-a789-2b8406905b56"
			vm = "test-vm stopped ncn-dev-pc ncn-dev-sandbox 50:6b:8d:24:19:54 b2e46975-2cde-4a49-9dda-815eb4fcd679 assigned=10.23.129.96"
			count, central, short, aos = 1, "pc.2024.1.0.1", "2024.1", "{AOS cluster ganon 6.5.4.5}"
		}
		replies := map[string]string{
			"/vms/" + id: read("prism-v3/vm-get.json"), "/vms/list": read("prism-v3/vms-list.json"),
			"/clusters/list": read("prism-v3/clusters-list.json"), "/prism_central": read("prism-v3/prism-central-get.json"),
			"/users/me": "{}",
		}
		r := serving(t, "/api/nutanix/v3", replies)
		wantFirstVM(t, r, count, id, vm)
		wantProducts(t, r, "[{Prism Central  "+central+"} "+aos+"]")
		delete(replies, "/prism_central")
		wantProducts(t, r, "[{Prism Central  "+short+"} "+aos+"]")
		replies["/clusters/list"] = `{"metadata":{"total_matches":1},"entities":[` + read("prism-v3/cluster-get.json") + `]}`
		wantProducts(t, r, "[{Prism Central  } "+aos+"]")
	})
}

func TestRecordedV40Replies(t *testing.T) {
	testenv.Replies(t, func(t *testing.T, recorded bool, read func(string) string) {
		id, vm := "11111111-0000-4000-8000-000000000001", "worker-1 running central lab 50:6b:8d:00:00:01 subnet-1 learned=192.0.2.10"
		count, products := 1, "[{Prism Central  2024.2} {AOS cluster lab 6.10}]"
		if recorded {
			id = "69a6d1c5-79b6-4178-a529-46238569eeb2"
			vm = "PC-NameOption-1 running Unnamed Acme 50:6b:8d:c3:f1:67 38639cab-28c8-415a-8008-269e69307b60 learned=192.168.1.150"
			count, products = 26, "[{Prism Central  2024.3} {AOS cluster Acme 7.0}]"
		}
		r := serving(t, "/v4.0/", map[string]string{
			"/vms/" + id: read("prism-v4.0/vm.json"), "/vms": read("prism-v4.0/vms.json"),
			"/clusters": read("prism-v4.0/clusters.json"), "/hosts": read("prism-v4.0/hosts.json"),
		})
		wantFirstVM(t, r, count, id, vm)
		wantProducts(t, r, products)
	})
}

func TestRecordedV4Replies(t *testing.T) {
	testenv.Replies(t, func(t *testing.T, recorded bool, read func(string) string) {
		missing, want := "11111111-0000-4000-8000-000000000002", "50:6b:8d:00:00:01 subnet-1 assigned=192.0.2.10"
		if recorded {
			missing, want = "3fbf7e7f-509d-4612-b58a-c28eb2f5fc39", "50:6b:8d:d4:e5:5b d3d07af6-53ea-4899-8f51-6ee402490153 assigned=172.20.11.72"
		}
		nics, notFound := read("prism-v4/nics-v4.1-on-aos-7.0.json"), read("prism-v4/vm-not-found.json")
		c, _ := offline(func(r *http.Request) *http.Response {
			switch {
			case strings.Contains(r.URL.Path, "/v3/vms/"):
				return response(http.StatusNotFound, `{"kind":"vm","message_list":[{"reason":"ENTITY_NOT_FOUND"}]}`)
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
		if got := summary(r.describe(instances.Node{ProviderID: "nutanix://" + uuidA.String()}).Instance.NICs); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		wantAbsent(t, r, instances.Node{ProviderID: "nutanix://" + missing})
		// The reply names a VM, and not this one.
		wantUnknown(t, r, gone)
	})
}
