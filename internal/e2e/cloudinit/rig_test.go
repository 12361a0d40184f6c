// Package cloudinit_test boots guests on the library's boot data.
package cloudinit_test

import (
	"net/netip"
	"testing"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/internal/e2e/guest"
)

// join is a payload as Cluster API's kubeadm provider writes it.
const join = `## template: jinja
#cloud-config

write_files:
-   path: /run/kubeadm/kubeadm-join-config.yaml
    owner: root:root
    permissions: '0640'
    content: |
      nodeRegistration:
        name: '{{ ds.meta_data.local_hostname }}'
runcmd:
  - kubeadm join --config /run/kubeadm/kubeadm-join-config.yaml
`

// kubeadm stands in for the real one. It logs the Node's name, and whether it could reach the control plane.
const kubeadm = `#!/bin/sh
{ grep name: "$3"; ping -c1 -W2 ` + guest.FarName + ` >/dev/null && echo joined; } >>/var/log/kubeadm.log 2>&1
exit 0
`

const (
	kubeadmLog = "cat /var/log/kubeadm.log"
	state      = "ip -o address; ip -o link; ip -4 route; ip -6 route; cat /etc/resolv.conf"
)

var (
	addr   = netip.MustParseAddr
	prefix = netip.MustParsePrefix
)

func machine(image guest.Image, lans ...int) guest.Machine {
	return guest.Machine{Image: image, NICs: guest.NICs(lans...), Files: map[string]string{"/usr/local/bin/kubeadm": kubeadm}}
}

// lab returns a network whose LANs lease 10.N.0.100.
func lab(t *testing.T, dnsmasq ...string) *guest.Network {
	t.Helper()
	t.Parallel()
	n := guest.NewNetwork(t)
	n.Serve(100, dnsmasq...)
	return n
}

func onKubeVirt(data cloudinit.Data) guest.Seed { return guest.KubeVirt(must(data.KubeVirt()), "vm-7") }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
