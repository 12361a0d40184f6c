package nutanix_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
)

func wantUnknown(t *testing.T, r rig, n instances.Node) {
	t.Helper()
	if m, err := r.lookup(n); err == nil || errors.Is(err, instances.ErrAbsent) || errors.Is(err, instances.ErrNoMatch) {
		t.Errorf("got %s, %v; want unknown", m, err)
	}
}

func wantAbsent(t *testing.T, r rig, n instances.Node) {
	t.Helper()
	if m, err := r.lookup(n); !errors.Is(err, instances.ErrAbsent) {
		t.Errorf("got %s, %v; want ErrAbsent", m, err)
	}
}

var gone = instances.Node{Name: "gone", ProviderID: "nutanix://" + uuidB.String(), SystemUUID: uuidB}

func TestANewNodeInitialisesOnEveryProfile(t *testing.T) {
	for _, profile := range nutanixtest.Profiles() {
		s := serve(t, profile)
		n, err := s.AddVM("worker-1", ip1)
		must(t, err)
		d := open(t, s.Config()).describe(unclaimed(n))
		in := d.Instance
		got := strings.Join([]string{in.ProviderID.String(), ips(d), d.Hostname, in.Type, in.Region, in.Zone}, " ")
		if want := n.ProviderID + " 192.0.2.21 worker-1 ahv-vm pc-1 pe-1"; got != want {
			t.Errorf("%s: got %s, want %s", profile, got, want)
		}
	}
}

func TestBIOSUUIDUnlikeTheExtIDIsFoundInALargePlatform(t *testing.T) {
	for profile, name := range map[nutanixtest.Profile]string{nutanixtest.V3Only: "vm", nutanixtest.PC73: "vm", nutanixtest.PC76: "other"} {
		s := serve(t, profile)
		addMany(t, s, 1001)
		add(t, s, nutanixtest.VM{Name: "vm", ExtID: uuidA, BIOSUUID: uuidB})
		// An earlier CCM may have made the providerID from the system UUID.
		for _, id := range []string{"", "nutanix://" + uuidB.String(), "nutanix://" + strings.ToUpper(uuidA.String())} {
			m, err := open(t, s.Config()).lookup(instances.Node{Name: name, ProviderID: id, SystemUUID: uuidB})
			if err != nil || m.Instance.Ref != uuidA.String() {
				t.Errorf("%s, %q: got %s, %v", profile, id, m, err)
			}
		}
	}
}

func TestACloneIsNotTakenForTheSourceWhoseBIOSUUIDItShares(t *testing.T) {
	for _, profile := range []nutanixtest.Profile{nutanixtest.V3Only, nutanixtest.PC73, nutanixtest.PC76} {
		s := serve(t, profile)
		add(t, s, nutanixtest.VM{Name: "template", ExtID: uuidA})
		n := add(t, s, nutanixtest.VM{Name: "clone", BIOSUUID: uuidA, Source: uuidA})
		for _, n.Name = range []string{"clone", "named-unlike-its-vm"} {
			if got := open(t, s.Config()).describe(unclaimed(n)).Instance.Name; got != "clone" {
				t.Errorf("%s, Node %s: got %s", profile, n.Name, got)
			}
		}
	}
}

func TestTheProviderIDAttributeIsUsedVerbatim(t *testing.T) {
	s := serve(t, nutanixtest.PC75)
	n := add(t, s, nutanixtest.VM{Name: "vm", Attributes: []string{"providerid:", "other:x", " ProviderID : Site-A:1 "}})
	r := open(t, s.Config())
	if got := r.describe(unclaimed(n)).Instance.ProviderID.String(); got != "nutanix://Site-A:1" {
		t.Errorf("got %s", got)
	}
	for _, id := range []string{"nutanix://Site-A:1", n.ProviderID} {
		if m, err := r.lookup(instances.Node{Name: "other", ProviderID: id}); err != nil || m.Evidence != instances.ByProviderID {
			t.Errorf("%s: got %s, %v", id, m, err)
		}
	}
}

func TestFailoverWithoutTheAttributeIsUnknown(t *testing.T) {
	s := serve(t, nutanixtest.PC73)
	n := add(t, s, nutanixtest.VM{Name: "vm"})
	must(t, s.FailOver("vm", "pe-2"))
	if _, err := open(t, s.Config()).lookup(n); !errors.Is(err, instances.ErrInconclusive) {
		t.Errorf("got %v", err)
	}
}

func TestFailedOverVMNamedUnlikeItsNodeIsFollowedByItsLastName(t *testing.T) {
	for profile, want := range map[nutanixtest.Profile]error{nutanixtest.PC75: nil, nutanixtest.PC73: instances.ErrInconclusive} {
		s := serve(t, profile)
		addMany(t, s, 1001)
		n := add(t, s, nutanixtest.VM{Name: "vm", ExtID: uuidA, ProviderID: uuidA.String()})
		n.Name = "other"
		r := open(t, s.Config())
		r.describe(n)
		must(t, s.FailOver("vm", "pe-2"))
		if m, err := r.lookup(n); !errors.Is(err, want) {
			t.Errorf("%s: got %s, %v; want %v", profile, m, err, want)
		}
		must(t, s.DestroyVM("vm"))
		wantAbsent(t, r, n)
	}
}

func TestFailoverPrefersTheCopyToTheStoppedOriginal(t *testing.T) {
	s := serve(t, nutanixtest.PC75)
	n := add(t, s, nutanixtest.VM{Name: "vm", ExtID: uuidA, ProviderID: uuidA.String(), PowerState: "OFF"})
	add(t, s, nutanixtest.VM{Name: "vm", ExtID: uuidB, ProviderID: uuidA.String(), Source: uuidA})
	if in := open(t, s.Config()).describe(n).Instance; in.Ref != uuidB.String() || in.State != instances.Running {
		t.Errorf("got %+v", in)
	}
}

func TestANameAloneIsNoProofInALargePlatform(t *testing.T) {
	s := serve(t, nutanixtest.PC75)
	addMany(t, s, 1001)
	n := add(t, s, nutanixtest.VM{Name: "vm", ProviderID: "not-a-uuid"})
	r := open(t, s.Config())
	wantUnknown(t, r, instances.Node{Name: "other", ProviderID: n.ProviderID})
	wantAbsent(t, r, gone)
}

func TestOnlyTheVMSpecificErrorProvesAbsence(t *testing.T) {
	const other = `{"data":{"error":[{"errorGroup":"VM_NOT_FOUND","argumentsMap":{"vm_uuid":"another"}}]}}`
	for _, profile := range []nutanixtest.Profile{nutanixtest.V3Only, nutanixtest.PC73, nutanixtest.V4Only} {
		c, p := behindProxy(t, serve(t, profile))
		r := open(t, c)
		for _, reply := range []struct {
			status int
			body   string
		}{
			{404, "<html>Not Found</html>"}, {404, ""}, {404, other},
			{404, `{"data":{"error":[{"errorGroup":"CLUSTER_NOT_FOUND"}]}}`},
			{404, `{"data":{"error":{"statusCode":404}}}`},
			{404, `{"kind":"project","message_list":[{"reason":"ENTITY_NOT_FOUND"}]}`},
			{403, `{"data":{"error":[{"errorGroup":"VM_NOT_FOUND"}]}}`},
			{200, "{}"}, {200, "null"}, {200, "<html>Sign in</html>"}, {302, ""},
		} {
			p.answer("/vms/"+uuidB.String(), reply.status, reply.body)
			wantUnknown(t, r, gone)
		}
		p.pass()
		wantAbsent(t, r, gone)
	}
}

func TestV3sMissIsReadUnderStatusToo(t *testing.T) {
	c, p := behindProxy(t, serve(t, nutanixtest.V3Only))
	p.answer("/vms/"+uuidB.String(), 404, `{"status":{"kind":"vm","message_list":[{"reason":"ENTITY_NOT_FOUND"}]}}`)
	wantAbsent(t, open(t, c), gone)
}

func TestAProxyThatAnswers404ToEverythingProvesNothingAndDowngradesNothing(t *testing.T) {
	s := serve(t, nutanixtest.PC75)
	n := add(t, s, nutanixtest.VM{Name: "vm", ProviderID: "from-the-attribute"})
	c, p := behindProxy(t, s)
	r := open(t, c)
	for range 2 {
		p.answer("/", http.StatusNotFound, "")
		wantUnknown(t, r, n)
		wantUnknown(t, r, gone)
		p.pass()
		if got := r.describe(unclaimed(n)).Instance.ProviderID.String(); got != n.ProviderID {
			t.Errorf("afterwards: got %s", got)
		}
	}
}

func TestV3GoingQuietDoesNotMakeItsVMsAbsent(t *testing.T) {
	s := serve(t, nutanixtest.PC73)
	n := add(t, s, nutanixtest.VM{Name: "vm", HiddenFromV4: true})
	c, p := behindProxy(t, s)
	r := open(t, c)
	r.describe(n)
	for _, status := range []int{http.StatusNotFound, http.StatusForbidden} {
		p.answer("/v3/", status, "")
		wantUnknown(t, r, n)
	}
	if _, err := r.List(t.Context()); err != nil {
		t.Errorf("a role without v3 cannot list: %v", err)
	}
}

func TestARoleWithoutV3InitialisesANodeNamedUnlikeItsVM(t *testing.T) {
	s := serve(t, nutanixtest.PC73)
	n := add(t, s, nutanixtest.VM{Name: "vm"})
	n.Name = "vm.example.com"
	c, p := behindProxy(t, s)
	p.answer("/v3/", http.StatusForbidden, "")
	r := open(t, c)
	if got := r.describe(unclaimed(n)).Instance.ProviderID.String(); got != n.ProviderID {
		t.Errorf("got %s", got)
	}
	wantUnknown(t, r, gone)
}

func TestAnOutageThatStartsAtTheV3CheckProvesNothing(t *testing.T) {
	s := serve(t, nutanixtest.PC73)
	n := add(t, s, nutanixtest.VM{Name: "vm", HiddenFromV4: true})
	c, p := behindProxy(t, s)
	down := false
	p.rule = func(r *http.Request) *http.Response {
		if down = down || strings.Contains(r.URL.Path, "/v3/"); down {
			return response(http.StatusNotFound, "")
		}
		return nil
	}
	wantUnknown(t, open(t, c), instances.Node{Name: n.Name, ProviderID: n.ProviderID})
}

func TestNamesStayTextInFilters(t *testing.T) {
	names := []string{"o'brien", "x' or name eq 'plain", "a,vm_name==plain", "a;b", "a b+c&d#e", "100%", "(x)[y]", `back\slash`, ".*", "nœud"}
	for _, profile := range []nutanixtest.Profile{nutanixtest.V3Only, nutanixtest.V4Only} {
		s := serve(t, profile)
		for _, name := range append(names, "plain") {
			add(t, s, nutanixtest.VM{Name: name})
		}
		r := open(t, s.Config())
		for _, name := range names {
			if vms, err := r.Find(t.Context(), instances.Query{Name: name}); err != nil || len(vms) != 1 || vms[0].Name != name {
				t.Errorf("%s, %q: got %v, %v", profile, name, vms, err)
			}
		}
	}
}

func TestOnlyOffIsStopped(t *testing.T) {
	s := serve(t, nutanixtest.PC76)
	r := open(t, s.Config())
	for _, state := range []string{"PAUSED", "UNDETERMINED", "$UNKNOWN", "$REDACTED"} {
		if got := r.describe(add(t, s, nutanixtest.VM{Name: state, PowerState: state})).Instance.State; got != instances.StateUnknown {
			t.Errorf("%s: got %v", state, got)
		}
	}
}
