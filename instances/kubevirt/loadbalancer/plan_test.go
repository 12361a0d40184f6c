package loadbalancer

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func service(annotations map[string]string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "1", Annotations: annotations},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer},
	}
}

func TestHarvesterNamesArePrefixedAndCut(t *testing.T) {
	for cluster, want := range map[string]string{
		"1st": "a1st-shop-web-", "": "a-shop-web-", "a.b": "aa.b-shop-web-", strings.Repeat("c", 52): strings.Repeat("c", 52) + "-sh",
	} {
		if got := harvesterName(cluster, service(nil)); got[:len(got)-8] != want {
			t.Errorf("in cluster %q the name is %s, want %s and a checksum", cluster, got, want)
		}
	}
}

func TestOnlyAnObjectWithNoAddressIsReplaced(t *testing.T) {
	for _, c := range []struct {
		ipam, allocated, address, ingress, lease string
		want                                     bool
	}{
		{ipam: "pool", want: true},
		{ipam: "pool", ingress: "192.0.2.1", want: true}, // left from sharing
		{ipam: "pool", allocated: "192.0.2.1"},
		{ipam: "pool", address: "192.0.2.1"},
		{ipam: "dhcp", allocated: askDHCP, want: true},
		{ipam: "dhcp", allocated: askDHCP, lease: "192.0.2.1"},
		{ipam: "dhcp", allocated: askDHCP, ingress: "192.0.2.1"},
		{ipam: "dhcp", allocated: askDHCP, address: "192.0.2.1"},
	} {
		q := request{cluster: "dev", service: service(map[string]string{keyIPAM: c.ipam, keyLease: c.lease})}
		if c.ingress != "" {
			q.service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: c.ingress}}
		}
		o := q.newObject()
		o.Object["status"] = map[string]any{"address": c.address, "allocatedAddress": map[string]any{"ip": c.allocated}}
		if q.replaces(o) {
			t.Errorf("%+v: replaced with nothing changed", c)
		}
		moved := q
		moved.managementNetwork = "default/other"
		q.service = q.service.DeepCopy()
		q.service.Annotations[keyNetwork] = "default/other"
		if q.replaces(o) != c.want || moved.replaces(o) != c.want {
			t.Errorf("%+v: replaced for a network: %t; for a management network: %t", c, q.replaces(o), moved.replaces(o))
		}
	}
}

func TestMendingAnOddObjectKeepsWhatIsNotOurs(t *testing.T) {
	o := lbObject{&unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"future": "x"}, "status": map[string]any{"conditions": []any{"odd"}}}}}
	got := request{cluster: "dev", service: service(nil)}.mended(o)
	if got.text("spec", "future") != "x" || got.label(labelCluster) != "dev" || got.complaint() != "" || o.label(labelCluster) != "" {
		t.Errorf("mended %v into %v", o.Object, got.Object)
	}
}

func TestALabelLeftOnAClusterIPSharesNothing(t *testing.T) {
	primary, svc := service(nil), service(nil)
	svc.UID, svc.Labels = "2", map[string]string{keyPrimary: "shop.web"}
	if !shares(svc, primary) {
		t.Error("a labelled load balancer does not share")
	}
	if svc.Spec.Type = corev1.ServiceTypeClusterIP; shares(svc, primary) {
		t.Error("a ClusterIP shares")
	}
}

func TestTheCopyRecordMatchesItsGoldenFile(t *testing.T) {
	golden, err := os.ReadFile("testdata/copied.v1.json")
	if err != nil {
		t.Fatal(err)
	}
	opts, record := Options{ClusterName: "dev"}, strings.TrimSpace(string(golden))
	svc, stock := service(map[string]string{"same": "x", "pool": "edited", keyCopied: "the guest's own"}), service(map[string]string{"same": "x", "pool": "a"})
	svc.Spec.LoadBalancerIP, stock.Spec.Selector = "192.0.2.7", opts.selector(svc)

	// No record, ours, a later version's and a broken one must all leave the address alone.
	for _, stored := range []string{"", record, `{"version":2,"copied":{"pool":"0"}}`, "{"} {
		stock.Annotations[keyCopied] = stored
		got := opts.hostService(svc, stock)
		if diff := cmp.Diff(map[string]string{"same": "x", "pool": "a", keyCopied: record}, got.Annotations); diff != "" || got.Spec.LoadBalancerIP != "" {
			t.Errorf("from %q: loadBalancerIP is %q; annotations (-want +got):\n%s", stored, got.Spec.LoadBalancerIP, diff)
		}
	}

	stock.Annotations[keyCopied], stock.Annotations["same"], svc.Spec.LoadBalancerIP = record, "the host's edit", "192.0.2.8"
	if got := opts.hostService(svc, stock); got.Spec.LoadBalancerIP != "192.0.2.8" || got.Annotations["same"] != "the host's edit" {
		t.Errorf("after an edit on each side: loadBalancerIP is %q, and the annotations are %v", got.Spec.LoadBalancerIP, got.Annotations)
	}
}

func TestSlicesAreSplitByFamilyAndSize(t *testing.T) {
	twin := service(nil)
	twin.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol}
	vms := make([]*vmi, 150)
	for i := range vms {
		vms[i] = &vmi{}
		vms[i].Status.Interfaces = []vmiInterface{{Name: "default", IP: fmt.Sprintf("10.0.0.%d", i+1), IPs: []string{"fe80::1", "junk"}}}
	}
	vms[0].Status.Interfaces[0].IPs = []string{"fe80::1", "2001:db8::1/64"}
	theirs := &endpointSlice{AddressType: "IPv4", ObjectMeta: metav1.ObjectMeta{Name: "web-ipv4-0", Labels: map[string]string{discoveryv1.LabelManagedBy: "someone"}}}

	write, remove := planSlices(twin, vms, []*endpointSlice{theirs})
	var got []string
	for _, s := range write {
		got = append(got, fmt.Sprintf("%s %d from %s", s.Name, len(s.Endpoints), s.Endpoints[0].Addresses[0]))
	}
	if diff := cmp.Diff([]string{"web-ipv4-1 100 from 10.0.0.1", "web-ipv4-2 50 from 10.0.0.101", "web-ipv6-0 1 from 2001:db8::1"}, got); diff != "" || len(remove) > 0 {
		t.Fatalf("removes %d; writes (-want +got):\n%s", len(remove), diff)
	}
	existing := append(write, theirs)
	if write, remove := planSlices(twin, vms, existing); len(write)+len(remove) > 0 {
		t.Errorf("a second pass writes %d and removes %d", len(write), len(remove))
	}
	if write, remove := planSlices(twin, vms[149:], existing); len(write) != 1 || len(remove) != 2 {
		t.Errorf("with every endpoint of the first slice gone, it writes %d and removes %d; want 1 and 2", len(write), len(remove))
	}
}

func TestTheNewerViewOfAServiceWins(t *testing.T) {
	for _, c := range [][3]string{{"9", "10", "10"}, {"10", "9", "10"}, {"11", "12", "12"}, {"12", "11", "12"}} {
		held, seen := service(nil), service(nil)
		held.ResourceVersion, seen.ResourceVersion = c[0], c[1]
		if got := newer(held, seen).ResourceVersion; got != c[2] {
			t.Errorf("of %s and %s it took %s", c[0], c[1], got)
		}
	}
}
