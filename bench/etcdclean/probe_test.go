// Package etcdclean_test measures how long a decision takes on a real five-member etcd cluster.
package etcdclean_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/etcdclean/etcdclient"
	"github.com/providerkit/providerkit/internal/testenv/etcdcluster"
)

// BenchmarkDecision reports timeouts/op, which stays near one however many members hang.
func BenchmarkDecision(b *testing.B) {
	const timeout = 3 * time.Second
	cluster := etcdcluster.Start(b, etcdcluster.Options{Size: 5})
	followers := cluster.Followers()
	target := followers[0]

	// The members that will hang come first, which is the worst order.
	var endpoints []string
	for _, m := range append(followers, cluster.Leader()) {
		endpoints = append(endpoints, m.ClientURL)
	}
	client, err := etcdclient.New(etcdclient.Config{Endpoints: endpoints, TLS: cluster.TLS()})
	if err != nil {
		b.Fatal(err)
	}
	cleaner, err := etcdclean.New(client, etcdclean.Options{Distribution: etcdclean.Kubeadm, Timeout: timeout})
	if err != nil {
		b.Fatal(err)
	}

	for hung := range 3 {
		if hung > 0 {
			followers[hung-1].Hang()
		}
		b.Run(fmt.Sprintf("hung=%d", hung), func(b *testing.B) {
			for b.Loop() {
				result, err := cleaner.Remove(b.Context(), target.Machine(), etcdclean.CallOptions{DryRun: true})
				if err != nil || result.Action != etcdclean.RemoveMember {
					b.Fatalf("got %s, error %v", result, err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(timeout), "timeouts/op")
		})
	}
}
