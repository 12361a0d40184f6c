package ipam_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/providerkit/providerkit/internal/e2e/ipam/crashtest"
	"github.com/providerkit/providerkit/internal/e2e/ipam/release1"
	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/configmap"
)

func (c configMaps) firstRelease(name string) *ipam.Pool {
	return ipam.NewPool(release1.Store{Client: c.api(), Name: name, Spec: subnets("10.0.0.0/22")}, ipam.Options{})
}

func (c configMaps) format1(t *testing.T, name string) *configmap.Store {
	cm := manifest(name, v1)
	cm.Data["held"] = heldLines(120)
	return c.create(t, cm)
}

// A ledger checks that no address is given twice, and that none is lost.
type ledger struct {
	t     *testing.T
	given map[string]string
}

func newLedger(t *testing.T) ledger {
	l := ledger{t, map[string]string{}}
	for i := 1; i <= 120; i++ {
		l.given[fmt.Sprint("10.0.0.", i)] = fmt.Sprint("default/m", i)
	}
	return l
}

func (l ledger) reserve(p *ipam.Pool, name string) error {
	lease, err := p.Reserve(l.t.Context(), ipam.Request{Owner: ipam.Owner{Name: name}})
	if a := lease.Address.Addr().String(); err == nil {
		if other := l.given[a]; other != "" && other != name {
			l.t.Errorf("%s went to %s and to %s", a, other, name)
		}
		l.given[a] = name
	}
	return err
}

// Before each request of a migration and its first flush, the process dies, or others get in first.
func (c configMaps) migrationSteps(t *testing.T) {
	for _, event := range []string{"crash", "old", "new"} {
		step := 0
		for reached := true; reached; step++ {
			name, l, requests := fmt.Sprint("step-", event, step), newLedger(t), 0
			c.format1(t, name)
			reached = false
			p := ipam.NewPool(c.through(t, name, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
				if requests++; requests == step+1 {
					reached = true
					if rival := map[string]*ipam.Pool{"old": c.firstRelease(name), "new": c.pool(t, name)}[event]; rival != nil {
						if l.reserve(rival, "rival") == nil {
							release(t, rival, "default/m1")
							delete(l.given, "10.0.0.1")
						}
					}
				}
				if reached && event == "crash" {
					return nil, errors.New("the process has died")
				}
				return next.RoundTrip(req)
			}), ipam.Options{})
			if err := l.reserve(p, "first"); event != "crash" {
				check(t, err)
			}
			_ = l.reserve(c.firstRelease(name), "old") // it may be shut out
			equal(t, name+", as it was left", fmt.Sprint(c.holders(t, name)), fmt.Sprint(l.given))
			check(t, l.reserve(c.pool(t, name), "next"))
			equal(t, name, fmt.Sprint(c.holders(t, name)), fmt.Sprint(l.given))
			equal(t, name+", the first release", ipam.Reason(l.reserve(c.firstRelease(name), "late")), ipam.ReasonInvalid)
			equal(t, name+", leases in the manifest", strings.Contains(c.get(t, name).Data["held"], "10.0."), false)
		}
		if step < 12 {
			t.Errorf("%s: only %d steps", event, step)
		}
	}
}

func (c configMaps) readingMigratesNothing(t *testing.T) {
	p := ipam.NewPool(c.format1(t, "read"), ipam.Options{})
	before := c.get(t, "read").ResourceVersion
	equal(t, "held", len(c.holders(t, "read")), 120)
	equal(t, "an owner's address", reserve(t, p, "default/m9"), "10.0.0.9/22")
	equal(t, "version", c.get(t, "read").ResourceVersion, before)
	equal(t, "lease objects", len(c.leases(t, "read")), 0)
}

func (c configMaps) firstReleaseIsShutOut(t *testing.T) {
	p := c.paged(t, "shut")
	expect(t, c.firstRelease("shut"), "old", ipam.ReasonInvalid)
	rollBack := func(name string) {
		// What kubectl apply and helm rollback send for the old file.
		_, err := c.api().Patch(t.Context(), name, types.MergePatchType, fmt.Appendf(nil, `{"data": {"format": %q}}`, v1), metav1.PatchOptions{})
		check(t, err)
		expect(t, c.firstRelease(name), "old", ipam.ReasonInvalid)
	}
	rollBack("shut")
	version := c.get(t, "shut").ResourceVersion
	reserve(t, p, "a")
	equal(t, "the manifest is left to whoever applies it", c.get(t, "shut").ResourceVersion, version)

	// After a replace with the old file, only the next write can shut it out again.
	c.update(t, manifest("shut", v1))
	reserve(t, p, "b")
	expect(t, c.firstRelease("shut"), "old", ipam.ReasonInvalid)

	c.update(t, manifest("shut", v2))
	reserve(t, p, "c")
	rollBack("shut")

	reserve(t, ipam.NewPool(c.create(t, manifest("never-1", v2)), ipam.Options{}), "a")
	rollBack("never-1")
}

func (c configMaps) immutable(t *testing.T) {
	p := c.paged(t, "immutable")
	for i, format := range []string{v1, v2} {
		c.remove(t, "immutable")
		cm := manifest("immutable", format)
		cm.Immutable = ptr.To(true)
		c.create(t, cm)
		equal(t, format, reserve(t, p, format), fmt.Sprintf("10.0.0.%d/22", 202+i))
	}
}

func (c configMaps) fullFormat1(t *testing.T) {
	cm := manifest("full-1", v1)
	cm.Data["spec"] = "ranges: [{subnet: 10.0.0.0/16}]"
	var held strings.Builder
	n, room := 0, corev1.MaxSecretSize-len(v1)-len(cm.Data["spec"])
	for ; held.Len() < room-520; n++ {
		fmt.Fprintf(&held, "%0480d - 10.0.%d.%d\n", n, n/250, n%250+1)
	}
	const tail = " - 10.0.99.1\n"
	cm.Data["held"] = held.String() + strings.Repeat("x", room-held.Len()-len(tail)) + tail
	expect(t, ipam.NewPool(c.create(t, cm), ipam.Options{}), "one-more", ipam.ReasonReserved)
	equal(t, "held", len(c.holders(t, "full-1")), n+2)
}

func (c configMaps) rights(t *testing.T) {
	c.format1(t, "rights")
	config := rest.CopyConfig(c.Config)
	config.Impersonate.UserName = "pool-user"
	store, err := configmap.NewStore(kubernetes.NewForConfigOrDie(config).CoreV1(), "default", "rights")
	check(t, err)
	p := ipam.NewPool(store, ipam.Options{})
	for _, step := range [][2]string{{"get update", `cannot list`}, {"list", `cannot create`}, {"create", "<nil>"}} {
		expect(t, c.firstRelease("rights"), "old "+step[0], ipam.ReasonReserved)
		verbs := strings.Fields(step[0])
		meta := metav1.ObjectMeta{Name: "pools-" + verbs[0]}
		_, err := c.Client.RbacV1().Roles("default").Create(t.Context(), &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: verbs},
		}}, metav1.CreateOptions{})
		check(t, err)
		_, err = c.Client.RbacV1().RoleBindings("default").Create(t.Context(), &rbacv1.RoleBinding{
			ObjectMeta: meta, Subjects: []rbacv1.Subject{{Kind: "User", Name: "pool-user"}}, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name},
		}, metav1.CreateOptions{})
		check(t, err)
		check(t, wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			_, err := p.Reserve(ctx, ipam.Request{Owner: ipam.Owner{Name: "new"}})
			return strings.Contains(fmt.Sprint(err), step[1]), nil
		}))
		equal(t, "an owner's address", reserve(t, p, "default/m9"), "10.0.0.9/22")
	}
	release(t, p, "new")
}

// A rollout is one process of the crash test. An old one runs the first release until that is shut
// out. A new one writes only once they have, so that the migration finds leases and rivals.
type rollout struct {
	ipam.Store
	old      release1.Store
	upgraded bool
}

func newRollout(config *rest.Config, process uint64) (ipam.Store, error) {
	core := kubernetes.NewForConfigOrDie(config).CoreV1()
	store, err := configmap.NewStore(core, "default", "rollout")
	return &rollout{store, release1.Store{Client: core.ConfigMaps("default"), Name: "rollout", Spec: crashtest.Spec()}, process < 2}, err
}

func (r *rollout) Load(ctx context.Context, have string) (ipam.State, error) {
	if !r.upgraded {
		state, err := r.old.Load(ctx, have)
		if r.upgraded = errors.Is(err, ipam.ErrInvalid); !r.upgraded {
			return state, err
		}
	}
	return r.Store.Load(ctx, have)
}

func (r *rollout) Commit(ctx context.Context, version string, change ipam.Change) (string, error) {
	if !r.upgraded {
		return r.old.Commit(ctx, version, change)
	}
	if state, err := r.old.Load(ctx, ""); err == nil && len(state.Held) == 0 {
		return "", ipam.ErrConflict
	}
	return r.Store.Commit(ctx, version, change)
}

func (c configMaps) crashAcrossMigration(t *testing.T) {
	store := c.store(t, "rollout")
	check(t, store.Apply(t.Context(), crashtest.Spec()))
	cm := c.get(t, "rollout")
	cm.Data["format"] = v1
	c.update(t, cm)
	crashtest.Run(t, "rollout", c.Kubeconfig(t, "worker", "system:masters"), store)
	equal(t, "a head and two pages", len(c.leases(t, "rollout")), 3)
}
