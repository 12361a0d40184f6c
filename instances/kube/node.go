package kube

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/providerid"
)

// These are spelled out so that a Cluster API provider need not import k8s.io/cloud-provider.
const (
	initTaint        = "node.cloudprovider.kubernetes.io/uninitialized"
	nodeIPAnnotation = "alpha.kubernetes.io/provided-node-ip"
)

// Node returns what an Inventory needs of node. The two share their label and annotation maps.
// A system UUID or an address that does not parse is left out.
func Node(node *corev1.Node) instances.Node {
	n := instances.Node{
		Name:         node.Name,
		UID:          string(node.UID),
		ProviderID:   node.Spec.ProviderID,
		Labels:       node.Labels,
		Annotations:  node.Annotations,
		Created:      node.CreationTimestamp.Time,
		Initializing: slices.ContainsFunc(node.Spec.Taints, IsInitTaint),
	}
	if uuid, err := providerid.ParseUUID(node.Status.NodeInfo.SystemUUID); err == nil {
		n.SystemUUID = uuid
	}
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			n.Ready, n.ReadyChanged = c.Status == corev1.ConditionTrue, c.LastTransitionTime.Time
		}
	}
	for text := range strings.SplitSeq(node.Annotations[nodeIPAnnotation], ",") {
		if ip, err := netip.ParseAddr(text); err == nil {
			n.NodeIPs = append(n.NodeIPs, ip.Unmap())
		}
	}
	for _, a := range node.Status.Addresses {
		if a.Type != corev1.NodeInternalIP && a.Type != corev1.NodeExternalIP {
			continue
		}
		if ip, err := netip.ParseAddr(a.Address); err == nil {
			n.Addresses = append(n.Addresses, netconfig.NodeAddress{Role: netconfig.Role(a.Type), IP: ip.Unmap()})
		}
	}
	return n
}

// IsInitTaint reports whether t is the taint that a cloud provider lifts once it has initialised a Node.
func IsInitTaint(t corev1.Taint) bool { return t.Key == initTaint }

// Addresses returns a Node's status.addresses. Without an IP address it returns none, since
// upstream would take a lone hostname as a reason to erase the Node's.
func Addresses(d instances.Description) []corev1.NodeAddress {
	var list []corev1.NodeAddress
	for _, a := range d.Selection.Addresses {
		list = append(list, corev1.NodeAddress{Type: corev1.NodeAddressType(a.Role), Address: a.IP.String()})
	}
	if len(list) == 0 || d.Hostname == "" {
		return list
	}
	at := len(list)
	if d.HostnameFirst {
		at = 0
	}
	return slices.Insert(list, at, corev1.NodeAddress{Type: corev1.NodeHostName, Address: d.Hostname})
}
