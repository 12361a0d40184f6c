package ipam_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/internal/testenv"
	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/configmap"
)

const v1, v2, wide = "ipam.providerkit/v1", "ipam.providerkit/v2", "ranges: [{subnet: 10.0.0.0/22}]"

func manifest(name, format string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"format": format, "spec": wide}}
}

func (c configMaps) api() corev1client.ConfigMapInterface {
	return c.Client.CoreV1().ConfigMaps("default")
}

func (c configMaps) pool(t *testing.T, name string) *ipam.Pool {
	return ipam.NewPool(c.store(t, name), ipam.Options{})
}

// through returns a store whose requests pass through hook.
func (c configMaps) through(t *testing.T, name string, hook func(req *http.Request, next http.RoundTripper) (*http.Response, error)) *configmap.Store {
	config := rest.CopyConfig(c.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) { return hook(req, next) })
	})
	store, err := configmap.NewStore(kubernetes.NewForConfigOrDie(config).CoreV1(), "default", name)
	check(t, err)
	return store
}

func (c configMaps) update(t *testing.T, cm *corev1.ConfigMap) {
	t.Helper()
	_, err := c.api().Update(t.Context(), cm, metav1.UpdateOptions{})
	check(t, err)
}

func (c configMaps) remove(t *testing.T, name string) {
	t.Helper()
	check(t, c.api().Delete(t.Context(), name, metav1.DeleteOptions{}))
}

// leases returns the head and then the pages.
func (c configMaps) leases(t *testing.T, name string) []corev1.ConfigMap {
	list, err := c.api().List(t.Context(), metav1.ListOptions{LabelSelector: "ipam.providerkit/leases-of=" + name})
	check(t, err)
	return list.Items
}

// holders reads the pool as a new process would.
func (c configMaps) holders(t *testing.T, name string) map[string]string {
	t.Helper()
	report, err := c.pool(t, name).Audit(t.Context(), ipam.AuditOptions{})
	check(t, err)
	held := map[string]string{}
	for _, e := range report.Held {
		held[e.Addr.String()] = e.Owner.Name
	}
	return held
}

// paged returns a pool with 200 leases, from 10.0.0.1 on, in four pages, and one more in its head.
func (c configMaps) paged(t *testing.T, name string) *ipam.Pool {
	cm := manifest(name, v1)
	cm.Data["held"] = heldLines(200)
	p := ipam.NewPool(c.create(t, cm), ipam.Options{})
	equal(t, "the next address", reserve(t, p, "latest"), "10.0.0.201/22")
	equal(t, "objects", len(c.leases(t, name)), 5)
	return p
}

func heldLines(n int) (text string) {
	for i := 1; i <= n; i++ {
		text += fmt.Sprintf("default/m%d - 10.0.0.%d@1700000000000\n", i, i)
	}
	return text
}

func (c configMaps) manifestEdits(t *testing.T) {
	for name, edit := range map[string]func(name string){
		"replaced":   func(name string) { c.update(t, manifest(name, v2)) },
		"replaced-1": func(name string) { c.update(t, manifest(name, v1)) },
		"remade":     func(name string) { c.remove(t, name); c.create(t, manifest(name, v2)) },
		"applied": func(name string) {
			body := fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {format: %s, spec: %q}}`, name, v2, wide+" ")
			force := true
			_, err := c.api().Patch(t.Context(), name, types.ApplyPatchType, []byte(body), metav1.PatchOptions{FieldManager: "kubectl", Force: &force})
			check(t, err)
		},
	} {
		running := c.paged(t, name)
		edit(name)
		equal(t, name+", in the same process", reserve(t, running, "a"), "10.0.0.202/22")
		edit(name)
		equal(t, name+", in a new one", reserve(t, c.pool(t, name), "b"), "10.0.0.203/22")
		equal(t, name+", held", len(c.holders(t, name)), 203)
	}

	p := c.paged(t, "absent")
	c.remove(t, "absent")
	expect(t, p, "a", ipam.ReasonPoolNotFound)
	release(t, p, "latest")
	check(t, c.store(t, "absent").Apply(t.Context(), subnets("10.0.0.0/22")))
	equal(t, "held after a release with no manifest", len(c.holders(t, "absent")), 200)
}

func (c configMaps) lostLeases(t *testing.T) {
	for name, lose := range map[string]func(name string, objects []corev1.ConfigMap){
		"no-head": func(_ string, objects []corev1.ConfigMap) { c.remove(t, objects[0].Name) },
		"no-page": func(_ string, objects []corev1.ConfigMap) { c.remove(t, objects[1].Name) },
		"no-leases": func(_ string, objects []corev1.ConfigMap) {
			for _, cm := range objects {
				c.remove(t, cm.Name)
			}
		},
		"only-pages": func(name string, objects []corev1.ConfigMap) {
			c.remove(t, objects[0].Name)
			c.update(t, manifest(name, v2))
		},
		"old-page": func(name string, objects []corev1.ConfigMap) {
			for i := range 10 {
				reserve(t, c.pool(t, name), fmt.Sprintf("%0500d", i))
			}
			for _, cm := range objects[1:] {
				cm.ResourceVersion = ""
				c.update(t, &cm)
			}
		},
	} {
		c.paged(t, name)
		lose(name, c.leases(t, name))
		_, err := c.pool(t, name).Reserve(t.Context(), ipam.Request{Owner: ipam.Owner{Name: "a"}})
		equal(t, name+": "+fmt.Sprint(err), strings.Contains(fmt.Sprint(err), "leases are incomplete"), true)
		equal(t, name+": Release", ipam.Reason(c.pool(t, name).Release(t.Context(), ipam.Owner{Name: "latest"})), ipam.ReasonInvalid)
	}

	// Only a running process can tell that this is not a new pool.
	p := ipam.NewPool(c.create(t, manifest("wiped", v2)), ipam.Options{})
	reserve(t, p, "a")
	c.update(t, manifest("wiped", v2))
	c.remove(t, "wiped.leases")
	expect(t, p, "b", ipam.ReasonInvalid)
	c.remove(t, "wiped")
	c.create(t, manifest("wiped", v2))
	equal(t, "deleted whole, and made again", reserve(t, p, "b"), "10.0.0.1/22")
}

// clusterctl move and a restore both make copies, with new UIDs and versions, in no set order.
func (c configMaps) copied(t *testing.T) {
	p := c.paged(t, "copied")
	objects := append(c.leases(t, "copied"), *c.get(t, "copied"))
	for _, cm := range objects {
		_, moves := cm.Labels["clusterctl.cluster.x-k8s.io/move"]
		equal(t, cm.Name+" moves by itself", moves, cm.Name != "copied")
		c.remove(t, cm.Name)
	}
	for _, cm := range slices.Backward(objects) {
		equal(t, "before "+cm.Name, strings.HasPrefix(reserve(t, c.pool(t, "copied"), "early"), "10."), false)
		cm.UID, cm.ResourceVersion = "", ""
		_, err := c.api().Create(t.Context(), &cm, metav1.CreateOptions{})
		check(t, err)
	}
	equal(t, "the next address", reserve(t, p, "a"), "10.0.0.202/22")
}

func (c configMaps) byHand(t *testing.T) {
	p := c.paged(t, "by-hand")
	head := c.get(t, "by-hand.leases")
	head.Data["freed"] = "- - 10.0.0.7\n"
	c.update(t, head)
	for i := range 2 {
		cm := c.get(t, "by-hand")
		cm.Data["held"] += `"the printer" - 10.0.0.202`
		if c.update(t, cm); i == 0 {
			release(t, p, "the printer")
		}
	}
	equal(t, "past the printer", reserve(t, p, "a"), "10.0.0.203/22")
	held := c.holders(t, "by-hand")
	equal(t, "holders", held["10.0.0.7"]+","+held["10.0.0.202"], ",the printer")

	cm := c.get(t, "by-hand")
	cm.Data["held"] = "intruder - 10.0.0.8"
	c.update(t, cm)
	expect(t, p, "b", ipam.ReasonInvalid)
}

// An edit of the manifest moves the version, but does not stop a write to the head.
func (c configMaps) lateWriteAndEdit(t *testing.T) {
	reserve(t, ipam.NewPool(c.create(t, manifest("late", v2)), ipam.Options{}), "a")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var late func() (*http.Response, error)
	p := ipam.NewPool(c.through(t, "late", func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method != http.MethodPut || late != nil {
			return next.RoundTrip(req)
		}
		late = func() (*http.Response, error) { return next.RoundTrip(req.WithContext(t.Context())) }
		cancel()
		return nil, ctx.Err()
	}), ipam.Options{})
	equal(t, "unknown", errors.Is(p.Release(ctx, ipam.Owner{Name: "a"}), ipam.ErrUnknownOutcome), true)
	c.update(t, manifest("late", v2))
	equal(t, "address", reserve(t, p, "a"), "10.0.0.1/22")
	resp, err := late()
	check(t, err)
	check(t, resp.Body.Close())
	equal(t, "the late release", resp.StatusCode, http.StatusConflict)
}

// Two stores take turns at large changes, and lose requests and replies in the middle of flushes.
func (c configMaps) followsMemory(t *testing.T) {
	c.create(t, manifest("model", v2))
	model, err := ipam.NewMemoryStore(subnets("10.0.0.0/22"))
	check(t, err)
	r := rand.New(rand.NewPCG(1, 2))
	lossy := func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodGet || !strings.Contains(req.URL.Path, ".leases.") || r.IntN(6) > 0 {
			return next.RoundTrip(req)
		}
		if r.IntN(2) == 0 {
			if resp, err := next.RoundTrip(req); err == nil {
				_ = resp.Body.Close()
			}
		}
		return nil, errors.New("lost")
	}
	stores, failed := []ipam.Store{c.through(t, "model", lossy), c.through(t, "model", lossy)}, 0
	for step := range 80 {
		store := stores[r.IntN(2)]
		got, err := store.Load(t.Context(), "")
		check(t, err)
		want, err := model.Load(t.Context(), "")
		check(t, err)
		equal(t, fmt.Sprint("step ", step), entriesOf(got), entriesOf(want))
		var change ipam.Change
		for _, n := range r.Perm(24)[:6] {
			e := ipam.Entry{Addr: netip.AddrFrom4([4]byte{10, 0, byte(n / 12), byte(n % 12 * 20)}), Owner: ipam.Owner{Name: fmt.Sprintf("%0500d", step)}}
			switch r.IntN(4) {
			case 0:
				change.Forgotten = append(change.Forgotten, e.Addr)
			case 1:
				change.Freed = append(change.Freed, e)
			default:
				change.Held = append(change.Held, e)
			}
		}
		if _, err := store.Commit(t.Context(), got.Version, change); err != nil {
			failed++
			continue
		}
		_, err = model.Commit(t.Context(), want.Version, change)
		check(t, err)
	}
	if failed == 0 || failed > 50 {
		t.Errorf("%d of 80 commits failed", failed)
	}
}

func entriesOf(state ipam.State) string {
	var lines []string
	for i, list := range [][]ipam.Entry{state.Held, state.Freed} {
		for _, e := range list {
			lines = append(lines, fmt.Sprint(i, " ", e.Addr, " ", strings.TrimLeft(e.Owner.Name, "0")))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, ",")
}

func (c configMaps) whole16(t *testing.T) {
	testenv.Slow(t)
	var sent int64
	store := c.through(t, "sixteen", func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		sent += req.ContentLength
		return next.RoundTrip(req)
	})
	check(t, store.Apply(t.Context(), ipam.Spec{Ranges: []ipam.Range{{Subnet: netip.MustParsePrefix("10.0.0.0/16"), Gateway: netip.MustParseAddr("10.0.0.1")}}}))
	p, held, a := ipam.NewPool(store, ipam.Options{}), 0, netip.MustParseAddr("10.0.0.1")
	owner := func() ipam.Owner {
		held, a = held+1, a.Next()
		return ipam.Owner{Name: fmt.Sprintf("default/%032d", held), UID: fmt.Sprintf("%036d", held)}
	}
	// fill skips ahead in large commits, and returns the bytes that the next reservations send.
	fill := func(to, then int) int64 {
		state, err := store.Load(t.Context(), "")
		check(t, err)
		for held < to {
			var change ipam.Change
			for held < to && len(change.Held) < 8000 {
				o := owner()
				change.Held = append(change.Held, ipam.Entry{Addr: a, Owner: o})
			}
			state.Version, err = store.Commit(t.Context(), state.Version, change)
			check(t, err)
		}
		for i := range then + 1 {
			if i == 1 {
				sent = 0
			}
			_, err := p.Reserve(t.Context(), ipam.Request{Owner: owner()})
			check(t, err)
		}
		return sent
	}
	if low, high := fill(655, 128), fill(65533-129, 128); high > 2*low {
		t.Errorf("reservations sent %d bytes at 1%%, and %d at the end", low, high)
	}
	expect(t, p, "one-more", ipam.ReasonExhausted)
	equal(t, "held", len(c.holders(t, "sixteen")), 65533)
	check(t, c.api().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "ipam.providerkit/leases-of=sixteen"}))
}
