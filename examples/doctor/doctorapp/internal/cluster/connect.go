package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/report"
)

// A Location is a cluster as the flags name it.
type Location struct {
	Kubeconfig, Context string
	files               string // KUBECONFIG, where that stood in for the flag
}

// Connect makes no request. An empty namespace stands for the context's.
func Connect(at Location, namespace string, timeout time.Duration) (*Cluster, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	// The migration would copy a file into ~/.kube.
	rules.ExplicitPath, rules.MigrationRules = at.Kubeconfig, nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: at.Context})
	config, err := loader.ClientConfig()
	if err != nil {
		return nil, kubeconfigError(err)
	}
	config.Timeout, config.QPS, config.UserAgent, config.WarningHandler = timeout, -1, "providerkit-doctor", rest.NoWarnings{}
	// An auth provider would save a refreshed token to the kubeconfig.
	config.AuthConfigPersister = nil

	raw, err := loader.RawConfig()
	if err != nil {
		return nil, kubeconfigError(err)
	}
	// A command may be pasted later, or into another shell.
	at.Context = cmp.Or(at.Context, raw.CurrentContext)
	if at.Kubeconfig == "" {
		at.files = os.Getenv(clientcmd.RecommendedConfigPathEnvVar)
	}

	c := &Cluster{Location: at, Config: config}
	if c.Namespace, _, err = loader.Namespace(); err != nil {
		return nil, kubeconfigError(err)
	}
	c.Namespace = cmp.Or(namespace, c.Namespace)
	if c.Interface, err = kubernetes.NewForConfig(Guarded(config, IsRead)); err != nil {
		return nil, kubeconfigError(err)
	}
	c.Dynamic, err = dynamic.NewForConfig(Guarded(config, IsRead))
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

// Tool returns the words that run kubectl or virtctl against this cluster, whatever the current context is by then.
func (l Location) Tool(name string) (words []string) {
	if l.files != "" {
		words = []string{"env", clientcmd.RecommendedConfigPathEnvVar + "=" + l.files}
	}
	words = append(words, name)
	if l.Kubeconfig != "" {
		words = append(words, "--kubeconfig="+l.Kubeconfig)
	}
	if l.Context != "" {
		words = append(words, "--context="+l.Context)
	}
	return words
}

// Kubectl returns a command to paste.
func (l Location) Kubectl(args ...string) string {
	return report.Shell(slices.Concat(l.Tool("kubectl"), args)...)
}
