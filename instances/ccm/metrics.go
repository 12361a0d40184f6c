package ccm

import (
	"fmt"

	"k8s.io/component-base/metrics"

	"github.com/providerkit/providerkit/instances"
)

// cloudMetrics does nothing until it is registered.
type cloudMetrics struct {
	reads     *metrics.HistogramVec
	held      *metrics.GaugeVec
	deletions *metrics.CounterVec
}

func newMetrics() *cloudMetrics {
	return &cloudMetrics{
		reads: metrics.NewHistogramVec(&metrics.HistogramOpts{
			Name:    "providerkit_platform_read_duration_seconds",
			Help:    "Reads of a platform, by driver, method and result.",
			Buckets: metrics.ExponentialBuckets(0.01, 4, 8),
		}, []string{"driver", "method", "result"}),
		held: metrics.NewGaugeVec(&metrics.GaugeOpts{
			Name: "providerkit_nodes_held",
			Help: "Nodes that are not Ready and are kept although no single VM was found for them, by reason.",
		}, []string{"reason"}),
		deletions: metrics.NewCounterVec(&metrics.CounterOpts{
			Name: "providerkit_node_deletions_total",
			Help: "Nodes whose VM was proved gone, by whether the deletion was allowed or skipped.",
		}, []string{"action"}),
	}
}

func (m *cloudMetrics) register(register func(metrics.Registerable) error) error {
	for _, metric := range []metrics.Registerable{m.reads, m.held, m.deletions} {
		if err := register(metric); err != nil {
			return fmt.Errorf("registering %s: %w", metric.FQName(), err)
		}
	}
	return nil
}

func (m *cloudMetrics) observeRead(e instances.ReadEvent) {
	result := "success"
	if e.Err != nil {
		result = "error"
	}
	m.reads.WithLabelValues(e.Driver, e.Method, result).Observe(e.Duration.Seconds())
}

// moveHold counts one Node under another reason, where "" is none.
func (m *cloudMetrics) moveHold(from, to string) {
	if from != "" && from != to {
		m.held.WithLabelValues(from).Dec()
	}
	if to != "" && from != to {
		m.held.WithLabelValues(to).Inc()
	}
}
