// Package loadbalancer_test measures how soon Services get their addresses, on two real API servers.
package loadbalancer_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/klog/v2"

	"github.com/providerkit/providerkit/instances/kubevirt/loadbalancer"
	"github.com/providerkit/providerkit/internal/testenv/lbrig"
	"github.com/providerkit/providerkit/providerid"
)

const (
	stuck, served = 10, 200
	target        = 30 * time.Second
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// BenchmarkServicesBehindStuckOnes times 200 new Services from the first one's creation to the last one's address,
// while 10 earlier ones wait for ever. Upstream's controller has its default worker and rate limit.
func BenchmarkServicesBehindStuckOnes(b *testing.B) {
	klog.SetLogger(logr.Discard())
	for _, scheme := range []string{providerid.SchemeHarvester, providerid.SchemeKubeVirt} {
		b.Run(scheme, func(b *testing.B) {
			if b.N > 1 {
				b.Skip("run with -benchtime 1x")
			}
			host, guest := lbrig.Servers(b)
			r := lbrig.New(b, host, guest, scheme)
			r.Platform.Withhold(func(o metav1.Object) bool {
				return strings.HasPrefix(o.GetLabels()["cloudprovider.harvesterhci.io/serviceName"]+o.GetLabels()["cluster.x-k8s.io/tenant-service-name"], "stuck-")
			})
			var requests atomic.Int64
			r.Start(lbrig.Process{Options: loadbalancer.Options{ClusterName: "bench"}, Throttled: true, Wrap: func(next http.RoundTripper) http.RoundTripper {
				return roundTripper(func(req *http.Request) (*http.Response, error) { requests.Add(1); return next.RoundTrip(req) })
			}})
			factory := informers.NewSharedInformerFactoryWithOptions(guest.Client, 0, informers.WithNamespace(r.Namespace))
			seen := factory.Core().V1().Services().Informer().GetStore()
			factory.Start(b.Context().Done())

			start := time.Now()
			for i := range stuck + served {
				name := fmt.Sprintf("web-%d", i)
				if i < stuck {
					name = fmt.Sprintf("stuck-%d", i)
				}
				if _, err := guest.Client.CoreV1().Services(r.Namespace).Create(b.Context(), &corev1.Service{
					ObjectMeta: metav1.ObjectMeta{Name: name},
					Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80}}},
				}, metav1.CreateOptions{}); err != nil {
					b.Fatal(err)
				}
			}
			r.Await(func() error {
				addresses := map[string]bool{}
				for _, o := range seen.List() {
					if svc := o.(*corev1.Service); len(svc.Status.LoadBalancer.Ingress) > 0 && strings.HasPrefix(svc.Name, "web-") {
						addresses[svc.Status.LoadBalancer.Ingress[0].IP] = true
					}
				}
				if len(addresses) != served {
					return fmt.Errorf("the Services have %d different addresses, want %d", len(addresses), served)
				}
				return nil
			})
			elapsed := time.Since(start)
			b.ReportMetric(float64(elapsed.Nanoseconds()), "ns/op")
			b.ReportMetric(float64(requests.Load()), "requests")
			if given := len(r.Platform.Allocated()); given != served {
				b.Errorf("the host gave out %d addresses, want %d", given, served)
			}
			if elapsed > target {
				b.Errorf("took %v and %d requests, want at most %v", elapsed, requests.Load(), target)
			}
		})
	}
}
