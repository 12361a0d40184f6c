// Package cloudinit_test measures what a machine's boot data costs, at its usual size and at ten times that.
package cloudinit_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/netconfig"
)

// machine is, at scale 1, a control plane machine: 14 KB of certificates and kubeadm config under a jinja
// header, a static NIC, the guest agent, a key, a file, a command and one user's snippet.
func machine(scale int) cloudinit.Data {
	var files, commands strings.Builder
	pem := strings.Repeat("      "+strings.Repeat("MIIC6jCC", 8)+"\n", 20)
	for i := range 9 * scale {
		fmt.Fprintf(&files, "-   path: /etc/kubernetes/pki/%d.crt\n    owner: root:root\n    permissions: '0640'\n    content: |\n%s", i, pem)
		fmt.Fprintf(&commands, "  - \"echo {{ ds.meta_data.local_hostname }} >/run/cluster-api/%d\"\n", i)
	}
	data := cloudinit.Data{
		Bootstrap: []byte("## template: jinja\n#cloud-config\n\nwrite_files:\n" + files.String() + "runcmd:\n" + commands.String()),
		Format:    cloudinit.CloudConfig,
		Hostname:  "control-plane-1",
		Additions: cloudinit.Additions{GuestAgent: cloudinit.QEMUAgent},
	}
	for i := range scale {
		nic := netconfig.Static(netip.MustParsePrefix(fmt.Sprintf("10.0.%d.10/24", i)), netip.AddrFrom4([4]byte{10, 0, byte(i), 1}), netip.MustParseAddr("10.0.0.53")).Interfaces[0]
		nic.Name, nic.Routes[0].Metric = fmt.Sprint("eth", i), uint32(i)
		data.Network.Interfaces = append(data.Network.Interfaces, nic)
		a := &data.Additions
		a.SSHKeys = append(a.SSHKeys, "ssh-ed25519 "+strings.Repeat("A", 68))
		a.Files = append(a.Files, cloudinit.File{Path: fmt.Sprintf("/etc/sysctl.d/%d.conf", i), Content: []byte("net.ipv4.ip_forward = 1\n")})
		a.Commands = append(a.Commands, cloudinit.Command{"sysctl", "--system"})
		data.Snippets = append(data.Snippets, cloudinit.Snippet{Data: []byte("#cloud-config\npackages: [nfs-common]\nruncmd:\n- systemctl restart chronyd\n")})
	}
	return data
}

var forms = []struct {
	name   string
	render func(cloudinit.Data) error
}{
	{"KubeVirt", func(d cloudinit.Data) error { _, err := d.KubeVirt(); return err }},
	{"KubeVirtSingle", func(d cloudinit.Data) error { d.Single = true; _, err := d.KubeVirt(); return err }},
	{"GuestInfo", func(d cloudinit.Data) error { _, err := d.GuestInfo(); return err }},
}

func BenchmarkBootData(b *testing.B) {
	for _, form := range forms {
		for _, scale := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/x%d", form.name, scale), func(b *testing.B) {
				data := machine(scale)
				b.ReportAllocs()
				for b.Loop() {
					if err := form.render(data); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

func TestAllocationsAreLinearInSize(t *testing.T) {
	for _, form := range forms {
		count := func(scale int) float64 {
			data := machine(scale)
			return testing.AllocsPerRun(3, func() {
				if err := form.render(data); err != nil {
					t.Fatal(err)
				}
			})
		}
		if one, ten := count(1), count(10); ten > 11*one {
			t.Errorf("%s: %.0f allocations, and %.0f at ten times the size", form.name, one, ten)
		}
	}
}
