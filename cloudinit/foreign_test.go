package cloudinit_test

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/netconfig"
)

const (
	talos       = "# generated\r\nversion: v1alpha1\r\nmachine:\r\n  token: '{{ hunter2'\r\n---\r\napiVersion: v1alpha1\r\nkind: Other\r\n"
	powerShell  = "#ps1_sysnative\r\nWrite-Host \"{{ é\"\r\n"
	windowsJoin = jinjaConfig + "write_files:\n- path: C:\\k\\join.yaml\n  content: |\n    name: '{{ ds.meta_data.hostname }}'\nruncmd:\n- kubeadm join\n"
	mac         = "00:50:56:00:00:01"
)

func usualNetwork() netconfig.Config {
	return netconfig.Static(prefix("192.0.2.10/24"), addr("192.0.2.1"), addr("192.0.2.53"))
}

func TestAPayloadThatIsNotCloudInitsArrivesByteForByte(t *testing.T) {
	for _, payload := range []string{talos, powerShell, ignition, "rem cmd\r\ndir\r\n"} {
		data := cloudinit.Data{Bootstrap: []byte(payload), Hostname: "worker-1", Snippets: []cloudinit.Snippet{{Data: []byte("#cloud-config\n"), Default: true}}}
		info := must(data.GuestInfo(mac))
		nutanix, metadata, err := data.Nutanix()
		for platform, got := range map[string]string{
			"vSphere":  unbase64(info["guestinfo.userdata"] + info["guestinfo.ignition.config.data"]),
			"KubeVirt": string(must(data.KubeVirt())["userdata"]), "Nutanix": unbase64(nutanix), "PowerVS": unbase64(must(data.PowerVS())),
		} {
			if got != payload || err != nil {
				t.Errorf("%s: %q became %q, %v", platform, payload, got, err)
			}
		}
		if !strings.Contains(unbase64(info["guestinfo.metadata"]), `local-hostname: "worker-1"`) || !strings.Contains(unbase64(metadata), `"hostname":"worker-1"`) || data.IsCloudInit() {
			t.Errorf("%q has no name, or is taken for cloud-init's", payload)
		}
	}
	if !machine().IsCloudInit() {
		t.Error("a kubeadm payload is not taken for cloud-init's")
	}
}

func TestTalosGetsItsNetworkInTheFormThatItReads(t *testing.T) {
	data := cloudinit.Data{Bootstrap: []byte(talos), Hostname: "worker-1"}
	// Without a network-config of a version that it knows, it takes no name either.
	if got := unbase64(must(data.GuestInfo(mac))["guestinfo.metadata"]); !strings.HasSuffix(got, "network:\n  version: 2\n") || string(must(data.KubeVirt())["networkdata"]) != "version: 2\n" {
		t.Errorf("got %s", got)
	}
	data.Network = usualNetwork()
	data.Network.Interfaces[0].Name = "ens192"
	golden(t, "talos-guestinfo", []byte(unbase64(must(data.GuestInfo(mac))["guestinfo.metadata"])))

	data.Network.Interfaces[0].Routes = []netconfig.Route{{To: prefix("10.0.0.0/8"), Via: addr("192.0.2.2")}}
	_, err := data.GuestInfo(mac)
	wantError(t, err, "Interfaces[0].Routes[0]: Talos does not read")
	data.Network.Interfaces = append(data.Network.Interfaces, netconfig.Interface{Name: "eth1"}, netconfig.Interface{Name: "bond0", Bond: &netconfig.Bond{Members: []string{"eth1"}, MIIMonitor: 100}})
	if got := string(must(data.NoCloud())["network-config"]); !strings.Contains(got, "10.0.0.0/8") || !strings.Contains(got, "mii-monitor-interval: 100\n") {
		t.Errorf("got %s", got)
	}

	data = cloudinit.Data{Bootstrap: []byte(talos + strings.Repeat("# Talos reads no gzip\n", 50_000))}
	_, err = data.GuestInfo()
	if _, other := data.KubeVirt(); !errors.As(err, new(*cloudinit.SizeError)) || !errors.As(other, new(*cloudinit.SizeError)) {
		t.Errorf("got %v and %v", err, other)
	}
	_, err = cloudinit.Data{Bootstrap: []byte(talos), Additions: cloudinit.Additions{Packages: []string{"a"}}}.KubeVirt()
	wantError(t, err, "a Talos machine config, which cannot carry Additions")
	_, err = cloudinit.Data{Bootstrap: []byte(talos), Hostname: "worker-1.example.com"}.KubeVirt()
	wantError(t, err, "cannot carry Hostname")
}

func TestIgnitionGetsItsNetworkWhereAfterburnReadsOne(t *testing.T) {
	const kargs = "guestinfo.afterburn.initrd.network-kargs"
	data := cloudinit.Data{Bootstrap: []byte(ignition), Hostname: "worker-1", Network: usualNetwork()}
	if info := must(data.GuestInfo(mac)); info[kargs] != "" || !strings.Contains(unbase64(info["guestinfo.metadata"]), "network:\n  version: 2\n  ethernets:") {
		t.Errorf("got %v", info)
	}
	data.Bootstrap = []byte(`{"ignition":{"version":"3.4.0"}}`)
	nic := &data.Network.Interfaces[0]
	nic.Addresses, nic.Routes = append(nic.Addresses, prefix("2001:db8::10/64")), append(nic.Routes, netconfig.DefaultRoute(addr("2001:db8::1")))
	want := "ip=192.0.2.10::192.0.2.1:255.255.255.0:worker-1:00-50-56-00-00-01:off ip=[2001:db8::10]::[2001:db8::1]:64:worker-1:00-50-56-00-00-01:off nameserver=192.0.2.53"
	if diff := cmp.Diff(want, must(data.GuestInfo(mac))[kargs]); diff != "" {
		t.Error(diff)
	}
	nic.DNS.Search = []string{"example.com"}
	_, err := data.GuestInfo(mac)
	wantError(t, err, "for Flatcar, set NetworkVersion to V2")
	data.NetworkVersion = cloudinit.V2
	must(data.GuestInfo(mac))

	if _, err := data.KubeVirt(); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("a static address on KubeVirt: %v", err)
	}
	data.Network = must(netconfig.Dynamic("eth0").WithMACs(mac))
	if secret := must(data.KubeVirt()); len(secret) != 1 {
		t.Errorf("got %q", secret)
	}
}

func TestWindowsGetsOneDocument(t *testing.T) {
	// Nothing here says that the guest is Windows.
	plain := cloudinit.Data{Bootstrap: fixture("bootstrap.yaml"), Hostname: "worker-1"}
	if got := string(must(plain.KubeVirt())["userdata"]); !strings.HasPrefix(got, jinjaConfig) || !strings.HasSuffix(got, "hostname: \"worker-1\"\n") {
		t.Errorf("got %s", got)
	}
	data := cloudinit.Data{
		Bootstrap: []byte(windowsJoin), Hostname: "worker-1", Snippets: snippets(powerShell),
		Additions: cloudinit.Additions{
			Users:    []cloudinit.User{{Name: "ops", Groups: []string{"Administrators"}}},
			Files:    []cloudinit.File{{Path: `C:\k\site.txt`, Content: []byte("a")}},
			Commands: []cloudinit.Command{{`C:\Program Files\a.exe`, "100% & more", `C:\a b\`}},
		},
	}
	golden(t, "windows", must(data.KubeVirt())["userdata"])

	for _, sign := range []cloudinit.Data{
		{Windows: true, Bootstrap: fixture("bootstrap.yaml")}, {Bootstrap: []byte(windowsJoin)}, {Snippets: snippets(powerShell)},
		{Additions: cloudinit.Additions{Files: data.Additions.Files}},
	} {
		sign.Snippets = append(sign.Snippets, snippets("runcmd: [a]")...)
		if got := string(must(sign.UserData())); sign.IsCloudInit() || !strings.HasPrefix(got, "#") {
			t.Errorf("got %s", got)
		}
	}
	manifest := cloudinit.Data{Bootstrap: []byte("#cloud-config\nwrite_files:\n- path: /a\n  content: |\n    path: C:\\k\n")}
	if !manifest.IsCloudInit() {
		t.Error("a file's text made the guest Windows")
	}
}

func TestWindowsGetsWhatCloudbaseInitAppliesOrAnError(t *testing.T) {
	data := cloudinit.Data{Windows: true, Hostname: "worker-1", Additions: cloudinit.Additions{SSHKeys: []string{"ssh-ed25519 AAAA"}}, Network: usualNetwork()}
	data.Network.Interfaces = append(data.Network.Interfaces, netconfig.Dynamic("eth1").Interfaces...)
	must(data.GuestInfo())
	golden(t, "windows-guestinfo", []byte(unbase64(must(data.GuestInfo(mac, "00:50:56:00:00:02"))["guestinfo.metadata"])))

	routed := must(usualNetwork().WithMACs(mac))
	routed.Interfaces[0].Routes = []netconfig.Route{{To: prefix("10.0.0.0/8"), Via: netip.MustParseAddr("192.0.2.2")}}
	for want, data := range map[string]cloudinit.Data{
		"Additions.SSHKeys":       {Additions: data.Additions},
		"Additions.GuestAgent":    {Additions: cloudinit.Additions{GuestAgent: cloudinit.QEMUAgent}},
		"DHClient":                {DHClient: []string{"eth0"}},
		"a double quote":          {Additions: cloudinit.Additions{Commands: []cloudinit.Command{{"echo", `"`}}}},
		"a NIC without its MAC":   {Network: usualNetwork()},
		"does not apply a route":  {Network: routed},
		"a plain script for this": {Snippets: snippets("#!/bin/sh\n", "a: 1")},
	} {
		data.Windows = true
		_, err := data.KubeVirt()
		wantError(t, err, want)
	}
}
