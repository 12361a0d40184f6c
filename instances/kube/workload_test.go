package kube

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
)

func TestWorkloadConfigTakesOnlyASelfContainedKubeconfig(t *testing.T) {
	kubeconfig := func(cluster, user string) string {
		return fmt.Sprintf("current-context: x\ncontexts: [{name: x, context: {cluster: c, user: u}}]\n"+
			"clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1', %s}}]\nusers: [{name: u, user: {token: hunter2, %s}}]\n", cluster, user)
	}
	for text, want := range map[string]string{
		kubeconfig("", ""): "",
		"\ufeff" + strings.ReplaceAll(kubeconfig("", ""), "\n", "\r\n"): "",
		kubeconfig("", "exec: {command: login}"):                        "needs a program or a file",
		kubeconfig("", "auth-provider: {name: oidc}"):                   "needs a program or a file",
		kubeconfig("", "tokenFile: token"):                              "needs a program or a file",
		kubeconfig("", "client-certificate: crt"):                       "needs a program or a file",
		kubeconfig("", "client-key: key"):                               "needs a program or a file",
		kubeconfig("certificate-authority: ca", ""):                     "names a file",
		kubeconfig("proxy-url: 'x://u:hunter2@h'", ""):                  "no current context",
		"":         "no current context",
		"hunter2{": "not a kubeconfig",
	} {
		secrets := fake.NewClientset(&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "prod-kubeconfig"}, Data: map[string][]byte{"value": []byte(text)},
		}).CoreV1().Secrets("default")
		config, err := WorkloadConfig(t.Context(), secrets, "prod")
		if want == "" && (err != nil || config.Host != "https://127.0.0.1:1" || config.BearerToken != "hunter2") {
			t.Errorf("%q: got %v, %v", text, config, err)
		}
		if want != "" && (err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%q: got %v, want %q and no secret", text, err, want)
		}
		if _, err := WorkloadConfig(t.Context(), secrets, "other"); !apierrors.IsNotFound(err) {
			t.Errorf("with no Secret: %v", err)
		}
	}
}
