package main

import (
	"strings"
	"testing"
)

func TestCommandLines(t *testing.T) {
	const secret = "apiVersion: v1\nkind: Secret\ndata:\n  userData: I2Nsb3VkLWNvbmZpZwo=\nstringData:\n  networkdata: 'version: 2'\n"
	for _, tc := range []struct {
		args, stdin string
		code        int
		want        string // in standard output or, if that is empty, in standard error
	}{
		{"network --to v1 testdata/network.yaml", "", 0, `mac_address: "52:54:00:12:34:56"`},
		{"network testdata/network.yaml --to=v2", "", 0, `gateway4: "192.0.2.1"`},
		{"network testdata/network.yaml", "", 0, "version: 1"},
		{"network -", "{version: 2, ethernets: {a: {dhcp4: true, routes: [{to: 10.9.0.0/16, via: 10.0.0.1}]}}}", 0, "version: 2"},
		{"network --to v2 -", "version: 2\nwifis: {}", 1, `bootdata: -: line 2: unsupported key "wifis"`},
		{"network --to v1 -", "{version: 2, ethernets: {a: {optional: true}}}", 1, "v1 cannot express optional"},
		{"network --to v1 testdata/none", "", 1, "no such file"},
		{"network --to v3 testdata/network.yaml", "", 2, "want v1 or v2"},
		{"userdata testdata/bootstrap.yaml", "", 0, "## template: jinja\n#cloud-config\n"},
		{"userdata testdata/bootstrap.yaml testdata/extra.yaml", "", 0, "Content-Type: multipart/mixed"},
		{"userdata --single testdata/bootstrap.yaml testdata/extra.yaml -", "runcmd: [last]", 0, "{.Id}}'\"\n  - last\n"},
		{"userdata --single testdata/bootstrap.yaml testdata/extra.yaml -", "packages: x", 1, "bootdata: testdata/extra.yaml and - give packages different values"},
		{"userdata -", "", 1, "payload is empty"},
		{"userdata", "", 2, "no file given"},
		{"lint testdata/bootstrap.yaml", "", 0, "no findings"},
		{"lint --wicked testdata/bootstrap.yaml testdata/network.yaml", "", 1, "[v2-on-wicked]"},
		{"lint -", secret, 1, "userData: warning: the key is in camel case"},
		{"lint UserData=testdata/extra.yaml", "", 1, "[secret-key]"},
		{"lint testdata/bootstrap.yaml testdata/extra.yaml", "", 2, "one machine's data at a time"},
		{"lint --help", "", 0, "usage:"},
		{"render", "", 2, "unknown command"},
		{"", "", 2, "usage:"},
	} {
		var stdout, stderr strings.Builder
		code := run(strings.Fields(tc.args), strings.NewReader(tc.stdin), &stdout, &stderr)
		got := stdout.String()
		if got == "" {
			got = stderr.String()
		}
		if code != tc.code || !strings.Contains(got, tc.want) || code == 0 && stderr.Len() > 0 {
			t.Errorf("bootdata %s: exit %d, want %d and %q in:\n%s%s", tc.args, code, tc.code, tc.want, &stdout, &stderr)
		}
	}
}
