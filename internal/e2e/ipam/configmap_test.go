package ipam_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/internal/e2e/ipam/crashtest"
	"github.com/providerkit/providerkit/internal/testenv/apiserver"
	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/configmap"
	"github.com/providerkit/providerkit/ipam/ipamtest"
)

type configMaps struct{ *apiserver.Server }

func TestConfigMap(t *testing.T) {
	c := configMaps{apiserver.Shared(t)}
	t.Run("Conforms", func(t *testing.T) {
		ipamtest.Run(t, func(t *testing.T, spec ipam.Spec) ipamtest.Fixture {
			name := strings.ToLower(strings.ReplaceAll(t.Name(), "/", "-"))
			apply := func(spec ipam.Spec) error { return c.store(t, name).Apply(t.Context(), spec) }
			check(t, apply(spec))
			return ipamtest.Fixture{Open: func() ipam.Store { return c.store(t, name) }, SetSpec: apply}
		})
	})
	t.Run("SurvivesRacesLostRepliesAndAKill", func(t *testing.T) {
		store := c.store(t, "crash")
		check(t, store.Apply(t.Context(), crashtest.Spec()))
		crashtest.Run(t, "configmap", c.Kubeconfig(t, "worker", "system:masters"), store)
	})
	t.Run("Holds5000DualStackOwners", c.capacity)
	t.Run("FullStoreDropsHistoryAndStillReleases", c.full)
	t.Run("HandMadePoolKeepsItsOtherFields", c.handMade)
	t.Run("ForeignConfigMapIsLeftAlone", c.foreign)
}

func (c configMaps) store(t *testing.T, name string) *configmap.Store {
	store, err := configmap.NewStore(c.Client.CoreV1(), "default", name)
	check(t, err)
	return store
}

func (c configMaps) create(t *testing.T, cm *corev1.ConfigMap) *configmap.Store {
	_, err := c.Client.CoreV1().ConfigMaps("default").Create(t.Context(), cm, metav1.CreateOptions{})
	check(t, err)
	return c.store(t, cm.Name)
}

func (c configMaps) get(t *testing.T, name string) *corev1.ConfigMap {
	cm, err := c.Client.CoreV1().ConfigMaps("default").Get(t.Context(), name, metav1.GetOptions{})
	check(t, err)
	return cm
}

func expect(t *testing.T, p *ipam.Pool, name, reason string) {
	t.Helper()
	if _, err := p.Reserve(t.Context(), ipam.Request{Owner: ipam.Owner{Name: name}}); ipam.Reason(err) != reason {
		t.Fatalf("Reserve for %s: %v, want %s", name, err, reason)
	}
}

func subnets(prefixes ...string) (spec ipam.Spec) {
	for _, p := range prefixes {
		spec.Ranges = append(spec.Ranges, ipam.Range{Subnet: netip.MustParsePrefix(p)})
	}
	return spec
}

func (c configMaps) capacity(t *testing.T) {
	store := c.store(t, "large")
	check(t, store.Apply(t.Context(), subnets("192.168.128.0/17", "2001:db8:aaaa:bbbb::/64")))
	var change ipam.Change
	v4, v6 := netip.MustParseAddr("192.168.200.1"), netip.MustParseAddr("2001:db8:aaaa:bbbb::1000")
	for i := range 5000 {
		owner := ipam.Owner{Name: fmt.Sprintf("default/%072d", i), UID: fmt.Sprintf("%036d", i)}
		change.Held = append(change.Held, ipam.Entry{Addr: v4, Owner: owner, Since: time.Now()}, ipam.Entry{Addr: v6, Owner: owner, Since: time.Now()})
		v4, v6 = v4.Next(), v6.Next()
	}
	state, err := store.Load(t.Context(), "")
	check(t, err)
	_, err = store.Commit(t.Context(), state.Version, change)
	check(t, err)
	p := ipam.NewPool(store, ipam.Options{})
	expect(t, p, "default/one-more", ipam.ReasonReserved)
	if usage, err := p.Usage(t.Context()); err != nil || usage[0].Held != 5001 || usage[1].Held != 5000 {
		t.Errorf("Usage = %v, %v", usage, err)
	}
}

func (c configMaps) full(t *testing.T) {
	data := map[string]string{
		"format": "ipam.providerkit/v1",
		"spec":   "ranges: [{subnet: 192.0.2.0/24}]",
		"held":   "a - 192.0.2.200\n",
		"freed":  "a-former-owner-with-a-long-name - 192.0.2.201\n",
	}
	size := 0
	for _, value := range data {
		size += len(value)
	}
	p := ipam.NewPool(c.create(t, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "full"}, Data: data,
		BinaryData: map[string][]byte{"ballast": make([]byte, corev1.MaxSecretSize-size)},
	}), ipam.Options{Cooldown: time.Hour})

	expect(t, p, "default/bb", ipam.ReasonReserved)
	expect(t, p, "c", ipam.ReasonStoreFull)
	// As history, with its time, the entry would not fit.
	check(t, p.Release(t.Context(), ipam.Owner{Name: "a"}))
	if got := c.get(t, "full").Data; got["freed"] != "" || !strings.HasPrefix(got["held"], "default/bb - 192.0.2.1@") {
		t.Errorf("got %q", got)
	}
}

func (c configMaps) handMade(t *testing.T) {
	const spec = "# rack 4\nranges:\n  - {subnet: 192.0.2.0/24, gateway: 192.0.2.1}\n"
	store := c.create(t, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "a-hand-made", Labels: map[string]string{"ipam.providerkit/pool": "true", "team": "a"}},
		Data:       map[string]string{"format": "ipam.providerkit/v1", "spec": spec, "notes": "keep"},
	})
	p := ipam.NewPool(store, ipam.Options{})
	expect(t, p, "a", ipam.ReasonReserved)
	if err := store.Apply(t.Context(), subnets("10.0.0.0/24")); ipam.Reason(err) != ipam.ReasonInvalid {
		t.Errorf("removing a subnet in use: %v", err)
	}
	cm := c.get(t, "a-hand-made")
	if cm.Data["spec"] != spec || cm.Data["notes"] != "keep" || cm.Labels["team"] != "a" || len(cm.ManagedFields) != 2 {
		t.Errorf("got %v", cm)
	}
	if stores, err := configmap.List(t.Context(), c.Client.CoreV1(), ""); err != nil || stores[0].Info().Name != "default/a-hand-made" {
		t.Errorf("List = %v, %v", stores, err)
	}

	cm.Data["spec"] = "ranges: ["
	_, err := c.Client.CoreV1().ConfigMaps("default").Update(t.Context(), cm, metav1.UpdateOptions{})
	check(t, err)
	expect(t, p, "b", ipam.ReasonInvalid)
	check(t, p.Release(t.Context(), ipam.Owner{Name: "a"}))
	if held := c.get(t, "a-hand-made").Data["held"]; held != "" {
		t.Errorf("after a release under a broken spec, held = %q", held)
	}
}

func (c configMaps) foreign(t *testing.T) {
	expect(t, ipam.NewPool(c.store(t, "foreign"), ipam.Options{}), "a", ipam.ReasonPoolNotFound)
	store := c.create(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "foreign"}})
	expect(t, ipam.NewPool(store, ipam.Options{}), "a", ipam.ReasonInvalid)
	if err := store.Apply(t.Context(), subnets("10.0.0.0/24")); ipam.Reason(err) != ipam.ReasonInvalid || len(c.get(t, "foreign").Data) > 0 {
		t.Errorf("Apply: %v", err)
	}
}
