package kubevirt_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/driverkit"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/kubevirt"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
)

func TestWrongOrMissingNamespaceIsUnknown(t *testing.T) {
	bothSchemes(t, func(t *testing.T, s *kubevirttest.Server) {
		n := add(t, s, kubevirttest.VM{Name: "worker"})
		for _, namespace := range []string{"no-such-namespace", "kube-system"} {
			cfg := s.Config()
			cfg.Namespace = namespace
			wantUnknown(t, newInventory(t, cfg), n, namespace)
			_, err := newDriver(t, cfg).List(t.Context())
			wantError(t, err, "may be the wrong one")
		}
	})
}

func TestAnotherClustersNamespaceDeletesNoNode(t *testing.T) {
	s, other := newServer(t, harvester), newServer(t, harvester)
	down, up := add(t, s, kubevirttest.VM{Name: "down"}), add(t, s, kubevirttest.VM{Name: "up"})
	up.Ready = true
	add(t, other, kubevirttest.VM{Name: "up"})
	inv := newInventory(t, other.Config(), down, up)
	for range 4 {
		gone, err := inv.Gone(t.Context(), down)
		var hold *instances.HeldError
		if gone || !errors.As(err, &hold) || hold.Reason != instances.HoldReadyNodeMissing {
			t.Fatalf("got %v, %v; want a hold", gone, err)
		}
	}
}

func TestLastVMOfANamespaceCanBeProvedAbsent(t *testing.T) {
	bothSchemes(t, func(t *testing.T, s *kubevirttest.Server) {
		n := add(t, s, kubevirttest.VM{Name: "last"})
		stranger := newServer(t, s.Config().Scheme)
		fromOutside := stranger.Config()
		fromOutside.Namespace = s.Namespace()
		own, outside := newInventory(t, s.Config()), newInventory(t, fromOutside)
		find(t, own, n)
		find(t, outside, n)
		must(t, s.DestroyVM("last"))

		wantAbsent(t, own, n)
		wantUnknown(t, outside, n, "may not exist")
		must(t, stranger.Grant(rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"namespaces"}, Verbs: []string{"get"}}))
		wantAbsent(t, outside, n)

		// Do the namespace controller's part, since none runs here.
		namespaces := kubernetes.NewForConfigOrDie(s.Admin()).CoreV1().Namespaces()
		must(t, namespaces.Delete(t.Context(), s.Namespace(), metav1.DeleteOptions{}))
		ns, err := namespaces.Get(t.Context(), s.Namespace(), metav1.GetOptions{})
		must(t, err)
		ns.Spec.Finalizers = nil
		_, err = namespaces.Finalize(t.Context(), ns, metav1.UpdateOptions{})
		must(t, err)
		wantUnknown(t, outside, n, "does not exist")
	})
}

// redirected sends the requests for one resource to a route that the real server does not serve.
type redirected struct {
	next     http.RoundTripper
	resource string
}

func (r redirected) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL.Path = strings.Replace(req.URL.Path, "/"+r.resource, "/missing"+r.resource, 1)
	return r.next.RoundTrip(req)
}

func TestMissingCRDIsUnknown(t *testing.T) {
	bothSchemes(t, func(t *testing.T, s *kubevirttest.Server) {
		n := add(t, s, kubevirttest.VM{Name: "worker"})
		for _, resource := range []string{"virtualmachine", "virtualmachineinstances"} {
			cfg := kubevirt.Config{Scheme: s.Config().Scheme, Namespace: s.Namespace(), REST: s.Admin()}
			cfg.REST.Wrap(func(next http.RoundTripper) http.RoundTripper { return redirected{next, resource} })
			wantUnknown(t, newInventory(t, cfg), n, "CRDs installed")
		}
	})
}

func TestSameNamedReplacement(t *testing.T) {
	bothSchemes(t, func(t *testing.T, s *kubevirttest.Server) {
		old := add(t, s, kubevirttest.VM{Name: "worker"})
		inv := newInventory(t, s.Config())
		find(t, inv, old)
		must(t, s.DestroyVM("worker"))
		add(t, s, kubevirttest.VM{Name: "worker", FirmwareUUID: old.SystemUUID})
		if s.Config().Scheme == harvester {
			wantAbsent(t, inv, old)
		} else if got := find(t, inv, old).ProviderID.String(); got != "kubevirt://worker" {
			t.Errorf("got %s; under kubevirt:// the name is the identity", got)
		}
	})
}

func TestVMIThatOutlivesItsVMKeepsTheNode(t *testing.T) {
	bothSchemes(t, func(t *testing.T, s *kubevirttest.Server) {
		n := add(t, s, kubevirttest.VM{Name: "terminating"})
		vms := dynamic.NewForConfigOrDie(s.Admin()).Resource(virtv1.GroupVersion.WithResource("virtualmachines"))
		must(t, vms.Namespace(s.Namespace()).Delete(t.Context(), n.Name, metav1.DeleteOptions{}))
		if got := find(t, newInventory(t, s.Config()), n).State; got != instances.Running {
			t.Errorf("its state is %v", got)
		}
	})
}

func TestVMIThatOutlivesItsVMKeepsTheNodeDespiteASuccessor(t *testing.T) {
	s := newServer(t, harvester)
	n := add(t, s, kubevirttest.VM{Name: "worker"})
	vms := dynamic.NewForConfigOrDie(s.Admin()).Resource(virtv1.GroupVersion.WithResource("virtualmachines")).Namespace(s.Namespace())
	vm, err := vms.Get(t.Context(), n.Name, metav1.GetOptions{})
	must(t, err)
	must(t, vms.Delete(t.Context(), n.Name, metav1.DeleteOptions{}))
	vm.SetResourceVersion("")
	_, err = vms.Create(t.Context(), vm, metav1.CreateOptions{})
	must(t, err)

	inv := newInventory(t, s.Config())
	wantUnknown(t, inv, n, "its VMI is still there")
	must(t, s.StopVM(n.Name))
	wantAbsent(t, inv, n)
}

func TestKubeVirtIDThatMisnamesTheNodesVMIsUnknown(t *testing.T) {
	s := newServer(t, plain)
	n := add(t, s, kubevirttest.VM{Name: "pool-abcde", Edit: func(vmi *virtv1.VirtualMachineInstance) { vmi.Spec.Hostname = "worker" }})
	n.Name, n.ProviderID = "worker", "kubevirt://worker"
	inv := newInventory(t, s.Config())
	wantUnknown(t, inv, n, "pool-abcde")
	wantAbsent(t, inv, instances.Node{Name: n.Name, ProviderID: n.ProviderID})
	wantAbsent(t, inv, instances.Node{Name: "other", ProviderID: "kubevirt://other", SystemUUID: n.SystemUUID})
}

func TestOrphanedVMISpoilsHarvestersProof(t *testing.T) {
	s := newServer(t, harvester)
	n := add(t, s, kubevirttest.VM{Name: "orphan", Standalone: true})
	n.ProviderID = "harvester://0b7e5c1e-6f0a-4c55-9a53-0d5a1f6d2c11"
	wantUnknown(t, newInventory(t, s.Config()), n, "identity cannot be read")
	n.Name = "named-unlike-its-vmi"
	wantUnknown(t, newInventory(t, s.Config()), n, "identity cannot be read")
}

func TestProviderIDThatHoldsAnotherOfTheVMsUUIDsIsUnknown(t *testing.T) {
	s := newServer(t, harvester)
	n := add(t, s, kubevirttest.VM{Name: "worker"})
	vmis := dynamic.NewForConfigOrDie(s.Admin()).Resource(virtv1.GroupVersion.WithResource("virtualmachineinstances"))
	vmi, err := vmis.Namespace(s.Namespace()).Get(t.Context(), "worker", metav1.GetOptions{})
	must(t, err)
	for _, uuid := range []string{n.SystemUUID.String(), string(vmi.GetUID())} {
		n.ProviderID = "harvester://" + uuid
		wantUnknown(t, newInventory(t, s.Config()), n, "not the VM's UID")
	}
}

func TestFaultSweepOnTheLongRoads(t *testing.T) {
	t.Run("named unlike its VM", func(t *testing.T) {
		s := newServer(t, harvester)
		instancestest.Sweep(t, s, add(t, s, kubevirttest.VM{Name: "pool-abcde", GuestHostname: "worker"}))
	})
	t.Run("VMI with no VM", func(t *testing.T) {
		s := newServer(t, plain)
		instancestest.Sweep(t, s, add(t, s, kubevirttest.VM{Name: "bare", Standalone: true}))
	})
}

// canned returns the config for a server that gives one reply to everything.
func canned(t *testing.T, scheme string, status int, body string) kubevirt.Config {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", r.URL.Path+"/elsewhere")
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	return kubevirt.Config{Scheme: scheme, Namespace: "guests", REST: &rest.Config{Host: server.URL}}
}

func TestOddRepliesAreErrors(t *testing.T) {
	const list = `{"kind":"List","metadata":{"resourceVersion":"1"%s},"items":[%s]}`
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{200, `{}`, "not a list"},
		{200, `null`, "not a list"},
		{200, `<html>Log in</html>`, "not what the Kubernetes API sends"},
		{200, fmt.Sprintf(list, "", `null`), "no valid name"},
		{200, fmt.Sprintf(list, "", `{"metadata":{"name":"../x"}}`), "no valid name"},
		{200, fmt.Sprintf(list, `,"continue":"again"`, `{"metadata":{"name":"a"}}`), driverkit.ErrRepeatedPage.Error()},
		{200, fmt.Sprintf(list, "", strings.Repeat(" ", 2000)), "reply size limit of 1000"},
		{302, ``, "302"},
		{404, `{"apiVersion":"v1","kind":"Status","status":"Failure","code":404,"reason":"NotFound","details":{"kind":"namespaces","name":"worker"}}`, "404"},
		{410, `{"apiVersion":"v1","kind":"Status","status":"Failure","code":410,"reason":"Expired","message":"the continue token is too old"}`, "too old"},
	} {
		cfg := canned(t, plain, c.status, c.body)
		cfg.MaxReplyBytes = 1000
		d := newDriver(t, cfg)
		_, err := d.List(t.Context())
		wantError(t, err, c.want)
		if found, err := d.Find(t.Context(), instances.Query{Key: "worker"}); err == nil {
			t.Errorf("%.60s: Find gave %v and no error", c.body, found)
		}
	}
}

func TestObjectsWithNothingButANameExist(t *testing.T) {
	for _, scheme := range []string{harvester, plain} {
		d := newDriver(t, canned(t, scheme, 200, `{"kind":"List","metadata":{"resourceVersion":"1"},"items":[{"metadata":{"name":"a"},"spec":null,"status":null}]}`))
		all, err := d.List(t.Context())
		if err != nil || len(all) != 1 || all[0].State != instances.StateUnknown || all[0].ProviderID.IsZero() != (scheme == harvester) {
			t.Errorf("%s: got %+v, %v", scheme, all, err)
		}
	}
}

func TestSharedScanKeepsEveryDoubt(t *testing.T) {
	s := newServer(t, harvester)
	n := add(t, s, kubevirttest.VM{Name: "worker"})
	orphan := add(t, s, kubevirttest.VM{Name: "orphan", Standalone: true})
	find, err := newDriver(t, s.Config()).Scan(t.Context(), 3)
	must(t, err)
	const uid = "0b7e5c1e-6f0a-4c55-9a53-0d5a1f6d2c11"
	requests := cost(s, func() {
		_, err := find(t.Context(), instances.Query{Key: n.SystemUUID.String()})
		wantError(t, err, "not the VM's UID")
		for want, q := range []instances.Query{{Key: uid, Name: "gone"}, {Key: uid, Name: "other", SystemUUID: orphan.SystemUUID}} {
			if vms, err := find(t.Context(), q); err != nil || len(vms) != want {
				t.Errorf("%+v: got %v, %v", q, vms, err)
			}
		}
	})
	if requests > 0 {
		t.Errorf("the searches made %d requests", requests)
	}
}
