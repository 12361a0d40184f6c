package kubevirt

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/providerkit/providerkit/instances/driverkit"
)

// A kubeconfig is what the current context of one says.
type kubeconfig struct {
	source    string
	rest      *rest.Config
	namespace string
}

// namesFiles reports whether k can change while its own text does not.
func (k kubeconfig) namesFiles() bool {
	return cmp.Or(k.rest.BearerTokenFile, k.rest.CertFile, k.rest.KeyFile, k.rest.CAFile) != ""
}

// follow returns a function that reads a kubeconfig afresh. Parsing costs more than a request, so the same text is parsed once.
func follow(source string, text func() ([]byte, error)) func() (kubeconfig, error) {
	var (
		mu     sync.Mutex
		parsed []byte
		last   kubeconfig
	)
	return func() (kubeconfig, error) {
		data, err := text()
		if err != nil {
			return kubeconfig{}, err
		}
		mu.Lock()
		defer mu.Unlock()
		if last.rest == nil || last.namesFiles() || !bytes.Equal(data, parsed) {
			last, err = parseKubeconfig(source, data)
			parsed = data
		}
		return last, err
	}
}

func followFile(path string) func() (kubeconfig, error) {
	return follow(path, func() ([]byte, error) { return driverkit.ReadFile(path) })
}

// withKubeconfig points c at the host cluster that read describes, now and before each request.
func (c Config) withKubeconfig(read func() (kubeconfig, error)) (Config, error) {
	first, err := read()
	if err != nil {
		return Config{}, err
	}
	c.REST, c.Namespace = rest.CopyConfig(first.rest), cmp.Or(c.Namespace, first.namespace)
	if err := checkNamespace(c.Namespace); err != nil {
		return Config{}, fmt.Errorf("%s: %w", first.source, err)
	}
	server := first.rest.Host
	c.Credentials = func(context.Context) (Credentials, error) {
		now, err := read()
		if err != nil {
			return Credentials{}, err
		}
		if now.rest.Host != server {
			// Its token is not for the server that the driver talks to.
			return Credentials{}, fmt.Errorf("%s now names another server, which takes a restart", now.source)
		}
		r := now.rest
		return Credentials{Token: strings.TrimSpace(r.BearerToken), CertPEM: string(r.CertData), KeyPEM: string(r.KeyData), CAPEM: string(r.CAData)}, nil
	}
	return c, nil
}

func parseKubeconfig(source string, data []byte) (kubeconfig, error) {
	raw, err := clientcmd.Load(data)
	if err != nil {
		return kubeconfig{}, fmt.Errorf("%s: not a valid kubeconfig: %w; want YAML, indented with spaces", source, driverkit.ParseError(data, err))
	}
	current := raw.Contexts[raw.CurrentContext]
	switch {
	case current == nil:
		return kubeconfig{}, fmt.Errorf("%s: want a kubeconfig whose current-context (%q) is among its contexts", source, raw.CurrentContext)
	case raw.Clusters[current.Cluster] == nil || raw.Clusters[current.Cluster].Server == "":
		return kubeconfig{}, fmt.Errorf("%s: clusters has no server for %q, which the current context names", source, current.Cluster)
	case current.AuthInfo != "" && raw.AuthInfos[current.AuthInfo] == nil:
		return kubeconfig{}, fmt.Errorf("%s: users has no %q, which the current context names", source, current.AuthInfo)
	}
	config, err := clientcmd.NewDefaultClientConfig(*raw, &clientcmd.ConfigOverrides{}).ClientConfig()
	if err == nil {
		err = rest.LoadTLSFiles(config)
	}
	if err != nil {
		// The cause quotes a bad proxy-url, which can hold a password.
		return kubeconfig{}, fmt.Errorf("%s: %w", source, driverkit.ParseError(data, err))
	}
	return kubeconfig{source: source, rest: config, namespace: cmp.Or(strings.TrimSpace(current.Namespace), "default")}, nil
}
