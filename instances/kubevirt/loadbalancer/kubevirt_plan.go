package loadbalancer

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	labelTenantName      = "cluster.x-k8s.io/tenant-service-name"
	labelTenantNamespace = "cluster.x-k8s.io/tenant-service-namespace"
	labelTenantCluster   = "cluster.x-k8s.io/cluster-name"
	labelRole            = "cluster.x-k8s.io/role"

	// keyCopied, on a host Service, holds a copyRecord.
	keyCopied = "loadbalancer.providerkit/copied"

	// These settings are fields. No annotation's key starts with a slash.
	settingSelector     = "/selector"
	settingAddress      = "/loadBalancerIP"
	settingExternalIPs  = "/externalIPs"
	settingSourceRanges = "/loadBalancerSourceRanges"
	settingPolicy       = "/externalTrafficPolicy"
)

// hostLabels are the labels of a Service's twin in the host cluster.
func (o Options) hostLabels(svc *corev1.Service) map[string]string {
	set := map[string]string{labelTenantName: svc.Name, labelTenantNamespace: svc.Namespace, labelTenantCluster: o.ClusterName}
	maps.Copy(set, o.InfraLabels)
	return set
}

// owns reports whether a host Service is this cluster's. Its name says only which UID it is for,
// and a cluster restored from another's backup has the same UIDs.
func (o Options) owns(twin *corev1.Service) bool {
	cluster := twin.Labels[labelTenantCluster]
	return cluster == "" || cluster == o.ClusterName || cluster == o.InfraLabels[labelTenantCluster]
}

func (o Options) selector(svc *corev1.Service) labels.Set {
	if o.Selectorless || o.EndpointSlices && svc.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
		return nil
	}
	return labels.Set{labelRole: "worker", labelTenantCluster: o.ClusterName}
}

// hostService returns what twin must become to serve svc. A nil twin gives a new one.
func (o Options) hostService(svc, twin *corev1.Service) *corev1.Service {
	asked := svc.DeepCopy()
	asked.Spec.Selector = o.selector(svc)
	want := twin.DeepCopy()
	if twin == nil {
		want = &corev1.Service{}
		want.Spec.HealthCheckNodePort = svc.Spec.HealthCheckNodePort
	}
	copySettings(asked, want, twin == nil)
	for key, value := range o.hostLabels(svc) {
		want.Labels = with(want.Labels, key, value)
	}
	want.Spec.Type = corev1.ServiceTypeLoadBalancer
	want.Spec.Ports = hostPorts(svc.Spec.Ports, want.Spec.Ports)
	if want.Spec.ExternalTrafficPolicy != corev1.ServiceExternalTrafficPolicyLocal {
		want.Spec.HealthCheckNodePort = 0
	}
	return want
}

// hostPorts leads each port to the guest's node port. It keeps the node ports that the host has given out,
// since the host's own load balancer may point at them.
func hostPorts(guest, existing []corev1.ServicePort) []corev1.ServicePort {
	ports := make([]corev1.ServicePort, len(guest))
	for i, p := range guest {
		if j := slices.IndexFunc(existing, func(e corev1.ServicePort) bool { return e.Port == p.Port && e.Protocol == p.Protocol }); j >= 0 {
			ports[i] = existing[j]
		}
		ports[i].Name, ports[i].Protocol, ports[i].Port = p.Name, p.Protocol, p.Port
		ports[i].TargetPort = intstr.FromInt32(cmp.Or(p.NodePort, p.Port))
	}
	return ports
}

// A copyRecord says which settings of the guest's Service have been dealt with, by a digest of each value.
//
// The stock controller copies settings once, so the two Services may have differed for years, and to copy them now could
// move the address or cut off its traffic. What differs at takeover is therefore held, until it next changes in the guest.
type copyRecord struct {
	Version int               `json:"version"`
	Copied  map[string]string `json:"copied,omitempty"`
	Held    map[string]string `json:"held,omitempty"`
}

// copySettings brings the settings of twin into line with those asked for, and leaves those that the host's side added.
func copySettings(asked, twin *corev1.Service, isNew bool) {
	var last copyRecord
	takeover := !isNew && (json.Unmarshal([]byte(twin.Annotations[keyCopied]), &last) != nil || last.Version != 1)
	if takeover {
		last = copyRecord{}
	}
	next := copyRecord{Version: 1, Copied: map[string]string{}, Held: map[string]string{}}
	want, have := settings(asked), settings(twin)
	for key, value := range want {
		sum := digest(value)
		current, present := have[key]
		switch {
		case present && current == value:
		case takeover, last.Held[key] == sum:
			next.Held[key] = sum
			continue
		case present && last.Copied[key] == sum && key[0] != '/':
			// The host's controllers rewrite annotations, and to put one back would start a fight.
		default:
			copySetting(key, asked, twin)
		}
		next.Copied[key] = sum
	}
	for key := range last.Copied {
		if _, still := want[key]; !still {
			copySetting(key, asked, twin)
		}
	}
	record, _ := json.Marshal(next) // strings always encode
	twin.Annotations = with(twin.Annotations, keyCopied, string(record))
}

// settings returns, as text, what is set of the things that are copied. Having no selector is a setting too.
func settings(svc *corev1.Service) map[string]string {
	all := map[string]string{
		settingAddress:      svc.Spec.LoadBalancerIP,
		settingExternalIPs:  strings.Join(svc.Spec.ExternalIPs, ","),
		settingSourceRanges: strings.Join(svc.Spec.LoadBalancerSourceRanges, ","),
		settingPolicy:       string(svc.Spec.ExternalTrafficPolicy),
	}
	maps.DeleteFunc(all, func(_, value string) bool { return value == "" })
	all[settingSelector] = labels.Set(svc.Spec.Selector).String()
	maps.Copy(all, svc.Annotations)
	delete(all, keyCopied)
	return all
}

func copySetting(key string, from, to *corev1.Service) {
	switch value, annotated := from.Annotations[key]; {
	case key == settingSelector:
		to.Spec.Selector = from.Spec.Selector
	case key == settingAddress:
		to.Spec.LoadBalancerIP = from.Spec.LoadBalancerIP
	case key == settingExternalIPs:
		to.Spec.ExternalIPs = from.Spec.ExternalIPs
	case key == settingSourceRanges:
		to.Spec.LoadBalancerSourceRanges = from.Spec.LoadBalancerSourceRanges
	case key == settingPolicy:
		to.Spec.ExternalTrafficPolicy = from.Spec.ExternalTrafficPolicy
	case annotated:
		to.Annotations = with(to.Annotations, key, value)
	default:
		delete(to.Annotations, key)
	}
}
