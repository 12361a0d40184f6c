package cloudinit_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/netconfig"
)

func TestLintFindsEachTrapAndQuotesNoSecret(t *testing.T) {
	const (
		config = "#cloud-config\npassword: hunter2\n"
		v1     = "version: 1\nconfig:\n- type: physical\n  name: eth0\n"
		v2     = "version: 2\nethernets:\n  eth0:\n    dhcp4: true\n"
		mime   = "Content-Type: multipart/mixed; boundary=b\nMIME-Version: 1.0\n\n"
		part   = "--b\nContent-Type: text/cloud-config\n\n"
	)
	type keys = map[string]string
	user := func(text string) keys { return keys{"userdata": text} }
	network := func(text string) keys { return keys{"networkdata": text} }
	for _, tc := range []struct {
		data keys
		want string // each finding's rule and line
	}{
		{keys{"userdata": config, "networkdata": v2, "other": "x"}, ""},
		{keys{"userData": config, "networkData": v1}, "secret-key:0 secret-key:0"},
		{keys{"USER_DATA": config}, "secret-key:0"},
		{keys{"cloud-init": config}, "secret-key:0"},
		{keys{"value": ignition}, ""},
		{keys{"userdata": talos, "networkdata": "version: 2"}, ""},
		{user(powerShell), ""},
		{user(config + "users: [{name: capv}]\nssh_authorized_keys: [hunter2]\n"), "keys-without-account:4"},
		{user(config + "users: [default]\nssh_authorized_keys: [hunter2]\n"), ""},
		{network("ethernets: {eth0: {dhcp4: true}}"), "network-invalid:1"},
		{network("version: 2\nethernets:\n  a: {addresses: [10.0.0.2/24], gateway4: 10.0.1.1}\n  b: {addresses: [10.0.2.2/24], gateway4: 10.0.2.1}"), "network-invalid:3 default-route:4"},
		{user("password: hunter2\n"), "missing-header:1"},
		{user("hunter2"), "missing-header:1"},
		{user(base64.StdEncoding.EncodeToString([]byte(config))), "missing-header:1"},
		{user("Content-Type: multipart/mixed; boundary=hunter2\n\n"), "missing-header:1"},
		{user("\n#!/bin/sh\n"), "missing-header:1"},
		{user("\n" + jinjaConfig), "missing-header:1"},
		{user("\n" + mime + part + "a: 1\n--b--\n"), "missing-header:1"},
		{user(config + "runcmd: hunter2\n"), "not-a-list:3"},
		{user(config + "a: hunter2\t\n"), "userdata-syntax:3"},
		{network(v2 + "    mtu:\t1500\n"), "network-syntax:5"},
		{user("\ufeff" + config), "bom:1"},
		{user("#!/bin/sh\r\n"), "crlf:1"},
		{user("\x1f\x8bhunter2"), "unreadable:0"},
		{user(config + "a: *hunter2\n"), "userdata-syntax:3"},
		{user(config + "password: hunter2\n"), "repeated-key:3"},
		{user(config + "network: {version: 2}\n"), "network-in-userdata:3"},
		{user(config + "runcmd:\n- echo hunter2: b\n"), "command-is-map:4"},
		{user(config + "bootcmd:\n- true\n"), "command-not-text:4"},
		{user(config + "write_files:\n- path: /a\n  content: {hunter2: b}\n"), "file-entry:5"},
		{user(config + "a: '{{ ds.meta_data.local_hostname }}'\n"), "jinja-header:3"},
		{user(jinjaConfig + "a: '{{ ds.meta_data.hostname }}'\n"), "jinja-hostname:3"},
		{user(jinjaConfig + "a: ${#hunter2}\n"), "userdata-syntax:3"},
		{user(config + "bootcmd:\n- dhclient -d eth0 hunter2\n"), "dhclient-foreground:4"},
		{user(string(gzipped([]byte(config + "runcmd:\n- [/sbin/dhclient, -v, -d]\n")))), "dhclient-foreground:4"},
		{user(config + "bootcmd:\n- [sh, -c, 'true && dhclient -d']\n"), "dhclient-foreground:4"},
		{user("#!/bin/sh\n# dhclient -d\nIF=1 timeout=2\ndhclient \\\n -d eth0 >log 2>&1\n"), "dhclient-foreground:5"},
		{user(config + "bootcmd:\n- dhclient -d eth0 >log 2>&1 &\n- dhclient -1 eth1; ls -d /\n"), ""},
		{user(config + "write_files: [{path: /s}]\nbootcmd:\n- dhclient -1 -sf /s eth0\n"), "dhclient-script:5"},
		{keys{"userdata": config + "bootcmd: [dhclient -1 eth0]", "networkdata": v2}, "dhclient-with-networkdata:0"},
		{keys{"userdata": config + "bootcmd: [dhclient -1 eth0]", "networkdata": v1}, ""},
		{keys{"userdata": config + "bootcmd: [dhclient -1 eth0]", "networkdata": "network: {config: disabled}"}, ""},
		{keys{"userdata": config + "packages: [dhclient]\nruncmd: [rm /etc/dhclient.conf, pkill dhclient, dhclient -r]", "networkdata": v2}, ""},
		{keys{"userdata": config + "runcmd: [wicked ifup all]", "networkdata": v2}, "v2-on-wicked:1"},
		{network(v1 + "  mac_address: 52:54:00:12:34:56\n"), "unquoted-mac:5"},
		{network(v1 + "  mac_address: '52:54:00:12:34:56'\n"), ""},
		{network(v2 + "    routes: [{to: default, via: 192.0.2.1}]\n"), "default-route:5"},
		{network(v2 + "    nameservers: {addresses: ['::1', 2001:0:0:0:0:0:0:1]}\n"), "unquoted-address:5"},
		{network(v2 + "    mtu: 9\n"), "network-invalid:5"},
		{network(v2 + "    authentication: {password: hunter2}\n"), "network-unchecked:5"},
		{network("a: b: hunter2"), "network-syntax:1"},
		{user(mime + part + "runcmd: [é]\n--b--\n"), "mime-encoding:0"},
		{user(mime + part + "runcmd: [a]\n" + part + "runcmd: [hunter2]\n--b--\n"), "mime-merge:1"},
		{user(mime + part + jinjaConfig + "\n--b--\n"), "jinja-header:1"},
		{user(mime + "--b\nhunter2\n\n"), "mime:0"},
	} {
		data := map[string][]byte{}
		for key, text := range tc.data {
			data[key] = []byte(text)
		}
		var got []string
		for _, f := range cloudinit.Lint(data, cloudinit.LintOptions{}) {
			if got = append(got, fmt.Sprint(f.Rule, ":", f.Line)); f.Cause == "" || f.Fix == "" || strings.Contains(f.String(), "hunter2") {
				t.Errorf("a bad finding: %v", f)
			}
		}
		if !slices.Equal(got, strings.Fields(tc.want)) {
			t.Errorf("%q: got %q, want %q", tc.data, got, tc.want)
		}
	}
}

func TestLintPassesOurOwnData(t *testing.T) {
	static, dhclient, single := machine(), machine(), machine()
	static.Network, static.NetworkVersion = must(cloudinit.ParseNetwork(fixture("full.yaml"))), cloudinit.V1
	dhclient.DHClient, single.DHClient, single.Single = []string{"eth0"}, []string{"eth0"}, true
	for _, data := range []cloudinit.Data{static, dhclient, single} {
		if findings := cloudinit.Lint(must(data.KubeVirt()), cloudinit.LintOptions{Wicked: true}); findings != nil {
			t.Error(findings)
		}
	}
	secret := must(dhclient.KubeVirt())
	secret["networkdata"] = must(cloudinit.RenderNetwork(netconfig.Dynamic("eth0"), cloudinit.V2))
	if got := cloudinit.Lint(secret, cloudinit.LintOptions{Wicked: true}); len(got) != 2 || got[0].Rule != "dhclient-with-networkdata" || got[1].Rule != "v2-on-wicked" {
		t.Errorf("with networkdata added: %v", got)
	}
}

func FuzzLint(f *testing.F) {
	f.Add(fixture("multipart.golden"), fixture("legacy.yaml"))
	f.Add(fixture("single.golden"), fixture("full.yaml"))
	f.Fuzz(func(t *testing.T, user, network []byte) {
		for _, finding := range cloudinit.Lint(map[string][]byte{"userdata": user, "networkdata": network}, cloudinit.LintOptions{}) {
			if finding.Cause == "" || finding.Fix == "" || finding.Line < 0 {
				t.Fatalf("a bad finding: %+v", finding)
			}
		}
	})
}
