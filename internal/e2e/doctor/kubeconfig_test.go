package doctor_test

import (
	"path/filepath"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
)

var kubeconfigTests = map[string]func(*rig){
	"kubeconfig: a command names the cluster, however doctor found it": func(r *rig) {
		r.ipPool("leaky", 20, 29, 9, "192.0.2.20: default/gone")
		files := filepath.Join(r.TempDir(), "absent") + string(filepath.ListSeparator) + r.kubeconfig
		r.environ = []string{"KUBECONFIG=" + files}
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
