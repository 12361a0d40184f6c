package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
)

func TestABadKubeconfigIsNamedAndQuotesNoSecret(t *testing.T) {
	const server = "server: 'https://127.0.0.1:1'"
	for want, parts := range map[string][2]string{
		"client-key":  {server, "client-certificate-data: eA==, client-key: " + canary},
		"client-cert": {server, "client-key-data: eA==, client-certificate: " + canary},
		"tokenFile":   {server, "tokenFile: " + canary},
		"proxy-url":   {server + ", proxy-url: 'ftp://me:" + canary + "@127.0.0.1:1'", ""},
		"not a URL":   {"server: 'https://me:" + canary + "@127.0.0.1:port/x'", ""},
	} {
		path := filepath.Join(t.TempDir(), "config")
		must(t, os.WriteFile(path, []byte(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {`+parts[0]+`}}], users: [{name: u, user: {`+parts[1]+`}}]}`), 0o600))
		var out bytes.Buffer
		code := run(t.Context(), []string{"pools", "--kubeconfig=" + path}, nil, &out, &out)
		if code != exitNotChecked || !strings.Contains(out.String(), want) || strings.Contains(out.String(), canary) {
			t.Errorf("doctor exited with %d; want 2, %q and no secret:\n%s", code, want, &out)
		}
	}
}

var kubeconfigTests = map[string]func(*rig){
	"kubeconfig: a command names the cluster, however doctor found it": func(r *rig) {
		r.ipPool("leaky", 20, 29, 9, "192.0.2.20: default/gone")
		files := filepath.Join(r.TempDir(), "absent") + string(filepath.ListSeparator) + r.kubeconfig
		r.Setenv("KUBECONFIG", files)
		for flag, want := range map[string][]string{
			"--kubeconfig=":                {"env", "KUBECONFIG=" + files, "kubectl", "--context=hub", "patch"},
			"--kubeconfig=" + r.kubeconfig: {"kubectl", "--kubeconfig=" + r.kubeconfig, "--context=hub", "patch"},
		} {
			for _, f := range r.want([]string{"pools", flag}, "IPPool leaky: Orphan").Findings {
				if words := split(r, f.Command); !slices.Equal(words[:len(want)], want) {
					r.Errorf("got %q, want it to begin with %q", words, want)
				}
			}
		}
	},

	"kubeconfig: a token that has expired": func(r *rig) {
		config, err := clientcmd.LoadFromFile(r.kubeconfig)
		must(r, err)
		config.AuthInfos["hub"].Token = canary
		path := filepath.Join(r.TempDir(), "stale")
		must(r, clientcmd.WriteToFile(*config, path))
		r.wantText(r.doctor("pools", "--kubeconfig="+path), `"healthy": false`, "log in again")
	},

	"kubeconfig: --request-timeout takes what kubectl's does": func(r *rig) {
		r.ipPool("main", 20, 29, 10, "")
		r.want([]string{"pools", "--request-timeout=120"})
		r.want([]string{"pools", "--request-timeout=0"})
		r.wantUnchecked([]string{"pools", "--request-timeout=1ns"}, "deadline exceeded")
	},
}
