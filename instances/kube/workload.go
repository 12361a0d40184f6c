package kube

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// WorkloadConfig reads the Secret "<cluster>-kubeconfig", where Cluster API keeps the way into a workload
// cluster. The Secrets are those of the Cluster's namespace. The Secret is rotated, so read it for each use.
//
// Whoever can write that Secret must not gain the controller's own rights, so a kubeconfig that runs a
// program or reads a file is refused.
func WorkloadConfig(ctx context.Context, secrets corev1client.SecretInterface, cluster string) (*rest.Config, error) {
	name := cluster + "-kubeconfig"
	secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the workload cluster's kubeconfig: %w", err)
	}
	config, err := selfContained(secret.Data["value"])
	if err != nil {
		return nil, fmt.Errorf("the key \"value\" of Secret %s/%s: %w", secret.Namespace, name, err)
	}
	return config, nil
}

// selfContained drops client-go's errors, which can quote credentials.
func selfContained(data []byte) (*rest.Config, error) {
	file, err := clientcmd.Load(data)
	if err != nil {
		return nil, errors.New("it is not a kubeconfig")
	}
	for name, user := range file.AuthInfos {
		if user.Exec != nil || user.AuthProvider != nil || user.TokenFile != "" || user.ClientCertificate != "" || user.ClientKey != "" {
			return nil, fmt.Errorf("user %q needs a program or a file; embed a token or a certificate", name)
		}
	}
	for name, cluster := range file.Clusters {
		if cluster.CertificateAuthority != "" {
			return nil, fmt.Errorf("cluster %q names a file; use certificate-authority-data", name)
		}
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, errors.New("it has no current context with a valid cluster and user")
	}
	return config, nil
}
