package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// A location is a cluster as the flags name it.
type location struct {
	kubeconfig, context string
	files               string // KUBECONFIG, where that stood in for the flag
}

func (d *doctor) connect(at location) (*cluster, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	// The migration would copy a file into ~/.kube.
	rules.ExplicitPath, rules.MigrationRules = at.kubeconfig, nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: at.context})
	config, err := loader.ClientConfig()
	if err != nil {
		return nil, kubeconfigError(err)
	}
	config.Timeout, config.QPS, config.UserAgent, config.WarningHandler = d.requestTimeout, -1, "providerkit-doctor", rest.NoWarnings{}
	// An auth provider would save a refreshed token to the kubeconfig.
	config.AuthConfigPersister = nil

	raw, err := loader.RawConfig()
	if err != nil {
		return nil, kubeconfigError(err)
	}
	// A command may be pasted later, or into another shell.
	at.context = cmp.Or(at.context, raw.CurrentContext)
	if at.kubeconfig == "" {
		at.files = os.Getenv(clientcmd.RecommendedConfigPathEnvVar)
	}

	c := &cluster{location: at, config: config}
	if c.namespace, _, err = loader.Namespace(); err != nil {
		return nil, kubeconfigError(err)
	}
	c.namespace = cmp.Or(d.namespace, c.namespace)
	if c.Interface, err = kubernetes.NewForConfig(guarded(config, isRead)); err != nil {
		return nil, kubeconfigError(err)
	}
	c.dynamic, err = dynamic.NewForConfig(guarded(config, isRead))
	return c, err
}

var (
	unparsable = regexp.MustCompile(`error loading config file "[^"]*"`)
	unreadable = regexp.MustCompile(`unable to read (client-key|client-cert|certificate-authority)`)
)

// kubeconfigError leaves out what can be a secret: the parser's words, a URL, and a path,
// in whose place people paste the key or token itself.
func kubeconfigError(err error) error {
	var file *fs.PathError
	isFile := errors.As(err, &file)
	switch text := err.Error(); {
	case clientcmd.IsEmptyConfig(err):
		return errors.New("there is no kubeconfig with a current context that names a cluster; set --kubeconfig or KUBECONFIG, or --context")
	case unparsable.MatchString(text):
		return fmt.Errorf("%s: it is unreadable, or not a kubeconfig", unparsable.FindString(text))
	case strings.Contains(text, "'proxy-url'"):
		return errors.New("the kubeconfig's proxy-url is not an http, https or socks5 URL")
	case strings.Contains(text, "host must be a URL"):
		return errors.New("the kubeconfig's server is not a URL")
	case unreadable.MatchString(text):
		return fmt.Errorf("the kubeconfig's %s is not the path of a file that can be read", unreadable.FindStringSubmatch(text)[1])
	case isFile && file.Op == "open": // a missing kubeconfig fails at "stat"
		return fmt.Errorf("the kubeconfig's tokenFile cannot be read: %w", file.Err)
	}
	return fmt.Errorf("reading the kubeconfig: %w", err)
}

func (d *doctor) separateManagement() bool { return d.management != location{} }

// connectManagement reaches the cluster that holds Cluster API's objects: by default, the one examined.
func (d *doctor) connectManagement() (*cluster, error) {
	if !d.separateManagement() {
		return d.connect(d.target)
	}
	return d.connect(location{kubeconfig: cmp.Or(d.management.kubeconfig, d.target.kubeconfig), context: d.management.context})
}

// tool returns the words that run kubectl or virtctl against this cluster, whatever the current context is by then.
func (l location) tool(name string) (words []string) {
	if l.files != "" {
		words = []string{"env", clientcmd.RecommendedConfigPathEnvVar + "=" + l.files}
	}
	words = append(words, name)
	if l.kubeconfig != "" {
		words = append(words, "--kubeconfig="+l.kubeconfig)
	}
	if l.context != "" {
		words = append(words, "--context="+l.context)
	}
	return words
}

func (l location) kubectl(args ...string) string {
	return shell(slices.Concat(l.tool("kubectl"), args)...)
}
