package doctor_test

import (
	"encoding/pem"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
	"github.com/providerkit/providerkit/instances/proxmox/proxmoxtest"
)

func (r *rig) platformName(p instancestest.Platform) string {
	_, err := p.AddVM("a", netip.MustParseAddr("192.0.2.1"))
	must(r, err)
	driver, err := p.NewDriver()
	must(r, err)
	return "Platform " + driver.Info().Name
}

var platformTests = map[string]func(*rig){
	"platform: login, TLS and reachability": func(r *rig) {
		platform, config := r.vsphere()
		name := r.platformName(platform)
		// Its credentials are in the file, so it needs no cluster.
		args := with([]string{"platform", "--cloud-config=" + config, "--context=none"}, patient...)
		r.wantText(r.want(args), "vCenter", "vim25", "zones from tags")

		platform.SetPasswords("another", canary)
		r.want(args, name+": LoginRejected")

		block, _ := pem.Decode(r.hub.Config.CAData)
		must(r, os.WriteFile(filepath.Join(filepath.Dir(config), "vsphere-ca.pem"), pem.EncodeToMemory(block), 0o600))
		r.want(args, name+": TLSFailed")

		platform.Close()
		r.want(args, name+": Unreachable")
	},

	"platform: an unmet requirement, and a Secret that may not be read": func(r *rig) {
		platform, config := r.nutanix(nutanixtest.PC73OverAOS70)
		name := r.platformName(platform)
		args := with([]string{"platform", "--cloud-provider=nutanix", "--cloud-config=" + config}, patient...)
		r.wantText(r.want(args), "Prism Central", "AOS 7.0")
		r.wantUnchecked(with(args, "--context=nobody"), "forbidden")
		r.want(with(args, "--context=plain"), name+": ObjectNotFound")

		text, err := os.ReadFile(config)
		must(r, err)
		must(r, os.WriteFile(config, []byte(strings.Replace(string(text), "{", `{"ipFamilies": ["IPv4", "IPv6"],`, 1)), 0o600))
		r.want(args, name+": UnmetRequirement")
	},

	"platform: Proxmox and a missing right": func(r *rig) {
		platform, err := proxmoxtest.NewServer(proxmoxtest.Options{TLS: true})
		must(r, err)
		defer platform.Close()
		name := r.platformName(platform)
		platform.SetPasswords(canary, canary)
		platform.Edit(func(c *proxmoxtest.Cluster) { c.NoSysAudit = true })
		config, err := platform.WriteConfig(r.TempDir())
		must(r, err)
		args := with([]string{"platform", "--cloud-config=" + config, "--context=none"}, patient...)
		r.wantText(r.want(args), "Proxmox VE", "Sys.Audit")

		platform.SetPasswords("another", canary)
		r.want(args, name+": LoginRejected")
	},

	"platform: the environment counts": func(r *rig) {
		platform, config := r.vsphere()
		name := r.platformName(platform)
		text, err := os.ReadFile(config)
		must(r, err)
		must(r, os.WriteFile(config, []byte(strings.Replace(string(text), canary, `""`, 1)), 0o600))
		args := with([]string{"platform", "--cloud-config=" + config}, patient...)
		r.environ = []string{"VSPHERE_PASSWORD=" + canary}
		r.want(args)
		r.environ = []string{"VSPHERE_PASSWORD=not-" + canary}
		r.want(args, name+": LoginRejected")
	},
}
