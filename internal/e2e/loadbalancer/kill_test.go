package loadbalancer_test

import (
	"errors"
	"fmt"
	"net/http"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/providerkit/providerkit/internal/testenv"
	"github.com/providerkit/providerkit/internal/testenv/lbrig"
)

// killedAt runs a controller until done passes, or until its nth request, which takes effect but gets no reply.
// That is also a kill just before the next one. It reports whether the controller got as far as that request.
func (r *rig) killedAt(n int, p lbrig.Process, done func() error) (killed bool) {
	r.Helper()
	var mu sync.Mutex // one request at a time, so that none is in flight at the kill
	sent, dead := 0, false
	fuse := &tap{answer: func(_ int, _ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		mu.Lock()
		defer mu.Unlock()
		if dead {
			return nil, errors.New("killed")
		}
		resp, err := send()
		if sent++; sent < n || err != nil {
			return resp, err
		}
		dead, killed = true, true
		return nil, errors.Join(errors.New("killed"), resp.Body.Close())
	}}
	stop := r.Start(fuse.on(p))
	r.Await(func() error {
		mu.Lock()
		defer mu.Unlock()
		if dead {
			return nil
		}
		err := done()
		dead = err == nil
		return err
	})
	stop()
	return killed
}

// atEveryRequest makes a change with no controller running, kills one at each request in turn, and has another finish.
// The round returns what must come to pass, and what must hold then. least guards against a fuse that sees nothing.
func (r *rig) atEveryRequest(least int, round func(name string) (done func() error, check func())) {
	r.Helper()
	testenv.Slow(r.T)
	for n := 1; ; n++ {
		done, check := round(fmt.Sprintf("web-%d", n))
		killed := r.killedAt(n, plain, done)
		stop := r.Start(plain)
		r.Await(done)
		check()
		stop()
		if !killed {
			if r.Logf("killed at each of %d requests", n-1); n <= least {
				r.Fatalf("want at least %d", least)
			}
			r.wantEmpty()
			return
		}
	}
}

func (r *rig) wantEmpty() {
	r.Helper()
	left, err := r.objects().List(r.Context(), metav1.ListOptions{})
	r.must(err)
	r.must(errors.Join(same("the number of objects left", len(left.Items), 0), same("the number of addresses taken", len(r.Platform.Allocated()), 0)))
}

// established returns served Services, on ports 80, 81 and so on, with no controller running.
func (r *rig) established(names ...string) (all []*corev1.Service, held []holding) {
	r.Helper()
	for i, name := range names {
		all = append(all, r.create(name, int32(80+i)))
	}
	defer r.Start(plain)()
	for _, svc := range all {
		held = append(held, r.served(svc))
	}
	return all, held
}

func (r *rig) remove(all ...*corev1.Service) {
	r.Helper()
	for _, svc := range all {
		r.delete(svc)
		r.awaitGone(svc)
	}
}

var killTests = map[string]func(*rig){
	"a kill at every request of create keeps the first address": func(r *rig) {
		r.atEveryRequest(3, func(name string) (func() error, func()) {
			svc, first := r.create(name, 80), ""
			return func() error {
					if first == "" {
						first = r.Platform.Allocated()[r.name(svc)]
					}
					_, err := r.holds(svc)
					return err
				}, func() {
					if got := r.served(svc).ip; first != "" {
						r.must(same("the address", got, first))
					}
					r.must(same("the number of addresses taken", len(r.Platform.Allocated()), 1))
					r.remove(svc)
				}
		})
	},

	"a Service deleted after a kill at every request of create leaves nothing": func(r *rig) {
		for n, killed := 1, true; killed; n++ {
			svc := r.create(fmt.Sprintf("web-%d", n), 80)
			killed = r.killedAt(n, plain, func() error { _, err := r.holds(svc); return err })
			r.delete(svc)
			stop := r.Start(plain)
			r.awaitGone(svc)
			stop()
		}
		r.wantEmpty()
	},

	"a kill at every request of update keeps the address": func(r *rig) {
		r.atEveryRequest(2, func(name string) (func() error, func()) {
			all, held := r.established(name)
			svc, label := all[0], "cluster.x-k8s.io/tenant-service-name"
			// Both the object and the Service need a write.
			r.patch(svc, `{"spec":{"ports":[{"name":"tls","port":443}]}}`)
			if r.Scheme == harvester {
				label = cp + "serviceName"
				r.annotate(svc, vipIPs, nil)
			} else {
				blank := r.get(svc)
				blank.Status = corev1.ServiceStatus{}
				_, err := r.services().UpdateStatus(r.Context(), blank, metav1.UpdateOptions{})
				r.must(err)
			}
			r.patchObject(svc, `{"metadata":{"labels":{%q:null}}}`, label)
			return func() error {
					o, err := r.objects().Get(r.Context(), r.name(svc), metav1.GetOptions{})
					r.must(err)
					if r.Scheme == harvester {
						err = same("the annotation", r.get(svc).Annotations[vipIPs], held[0].ip)
					} else {
						err = errors.Join(same("the port", r.twin(svc).Spec.Ports[0].Port, 443), same("the address", ip(r.get(svc)), held[0].ip))
					}
					return errors.Join(err, same("the label", o.GetLabels()[label], name))
				}, func() {
					r.keeps(svc, held[0])
					r.remove(svc)
				}
		})
	},

	"a kill at every request of delete leaves nothing": func(r *rig) {
		r.atEveryRequest(3, func(name string) (func() error, func()) {
			all, _ := r.established(name)
			r.delete(all[0])
			return func() error { return r.gone(all[0]) }, func() {}
		})
	},

	"a kill at every request of a change to ClusterIP leaves nothing": func(r *rig) {
		r.atEveryRequest(3, func(name string) (func() error, func()) {
			all, _ := r.established(name)
			r.patch(all[0], `{"spec":{"type":"ClusterIP"}}`)
			return func() error {
				svc := r.get(all[0])
				return errors.Join(r.freed(svc), same("the number of finalizers", len(svc.Finalizers), 0), same("the annotation", svc.Annotations[vipIPs], ""))
			}, func() { r.remove(all[0]) }
		})
	},
}

func killWhileJoining(r *rig) {
	r.atEveryRequest(3, func(name string) (func() error, func()) {
		all, held := r.established(name, name+"-joins")
		r.annotate(all[1], cp+"primary-service", ptr.To(r.Namespace+"/"+name))
		return func() error {
				return errors.Join(r.freed(all[1]), same("the secondary's address", ip(r.get(all[1])), held[0].ip))
			}, func() {
				r.keeps(all[0], held[0])
				r.remove(all[1], all[0])
			}
	})
}
