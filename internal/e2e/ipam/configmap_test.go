package ipam_test

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"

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
		equal(t, "a head and two pages", len(c.leases(t, "crash")), 3)
	})
	t.Run("SurvivesThemAcrossTheMigration", c.crashAcrossMigration)
	t.Run("MigrationSurvivesACrashOrARivalAtEveryStep", c.migrationSteps)
	t.Run("ReadingMigratesNothing", c.readingMigratesNothing)
	t.Run("TheFirstReleaseIsShutOut", c.firstReleaseIsShutOut)
	t.Run("TheManifestMayBeImmutable", c.immutable)
	t.Run("AFullFormat1PoolMigrates", c.fullFormat1)
	t.Run("AMissingRightIsNamedAndMigratesNothing", c.rights)
	t.Run("NoEditOfTheManifestLosesALease", c.manifestEdits)
	t.Run("MissingLeasesAreAnError", c.lostLeases)
	t.Run("ACopyIsWholeOrRefused", c.copied)
	t.Run("LeasesCanBeAddedAndFreedByHand", c.byHand)
	t.Run("AnEditDoesNotSettleALateWrite", c.lateWriteAndEdit)
	t.Run("InterruptedFlushesChangeNothing", c.followsMemory)
	t.Run("ReleasesGoOnWhenNoPageCanBeMade", c.noNewPages)
	t.Run("HoldsAWhole16WithWritesThatDoNotGrow", c.whole16)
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

func (c configMaps) noNewPages(t *testing.T) {
	c.format1(t, "quota")
	p := ipam.NewPool(c.through(t, "quota", func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodPost && len(c.leases(t, "quota")) > 0 {
			req = req.Clone(req.Context())
			req.Header.Set("Impersonate-User", "nobody")
		}
		return next.RoundTrip(req)
	}), ipam.Options{})
	expect(t, p, "a", ipam.ReasonFailed)
	release(t, p, "default/m1")
	equal(t, "held", len(c.holders(t, "quota")), 119)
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
	equal(t, "held after a release under a broken spec", len(c.holders(t, "a-hand-made")), 0)
}

func (c configMaps) foreign(t *testing.T) {
	expect(t, ipam.NewPool(c.store(t, "foreign"), ipam.Options{}), "a", ipam.ReasonPoolNotFound)
	store := c.create(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "foreign"}})
	expect(t, ipam.NewPool(store, ipam.Options{}), "a", ipam.ReasonInvalid)
	if err := store.Apply(t.Context(), subnets("10.0.0.0/24")); ipam.Reason(err) != ipam.ReasonInvalid || len(c.get(t, "foreign").Data) > 0 {
		t.Errorf("Apply: %v", err)
	}

	// Another pool's leases look much like a manifest that has yet to be migrated.
	c.paged(t, "other")
	for _, cm := range c.leases(t, "other")[:2] {
		equal(t, cm.Name, ipam.Reason(c.pool(t, cm.Name).Release(t.Context(), ipam.Owner{Name: "a"})), ipam.ReasonInvalid)
	}
	equal(t, "held", len(c.holders(t, "other")), 201)
}
