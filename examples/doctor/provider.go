package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmapp"
	"github.com/providerkit/providerkit/instances/kube"
	"github.com/providerkit/providerkit/instances/platforms"
)

// A providerCommand takes the config file, flags and environment of a cloud-controller-manager.
type providerCommand struct {
	*cobra.Command
	provider, config string
	account          string // --service-account
	settings         platforms.Options
	opts             ccm.Options
	secrets          *secrets
}

func (d *doctor) providerCommand(cmd *cobra.Command) *providerCommand {
	p := &providerCommand{Command: cmd, secrets: &secrets{open: sync.OnceValues(func() (*kube.Secrets, error) {
		c, err := d.connect(d.target)
		if err != nil {
			return nil, err
		}
		return kube.NewSecrets(c), nil
	})}}
	p.settings = platforms.Options{Openers: d.openers, Environ: d.environ, Secrets: p.secrets}
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if p.config == "" {
			return errors.New("give the cloud-controller-manager's config file with --cloud-config")
		}
		return nil
	}
	return p
}

// addFlags is called once the command has a parent, whose flags it must not borrow over.
func (p *providerCommand) addFlags() error {
	fs := p.Flags()
	fs.AddFlagSet(p.Root().PersistentFlags())
	fs.StringVar(&p.provider, "cloud-provider", "", strings.Join(slices.Sorted(maps.Keys(p.settings.Openers)), ", ")+", or providerkit for a file that lists several.")
	fs.StringVar(&p.config, "cloud-config", "", "The cloud-controller-manager's config file.")
	p.settings.AddFlags(fs)
	return ccmapp.BorrowFlags(fs, &p.opts)
}

func (p *providerCommand) open() (*platforms.Set, error) {
	if err := p.settings.ApplyDefaults(p.Flags()); err != nil {
		return nil, err
	}
	set, err := platforms.Open(p.provider, p.config, p.settings)
	if err != nil {
		return nil, err
	}
	set.Apply(&p.opts)
	return set, nil
}

// logOut runs even after an interrupt, since a vCenter has only so many sessions.
func logOut(ctx context.Context, closeDrivers func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	_ = closeDrivers(ctx) // the session then expires, and the report stands
}

// secrets connects on first use, so that a file with its own credentials needs no cluster.
type secrets struct {
	open func() (*kube.Secrets, error)
	// blind says that a read failed for a reason of ours, which is no fault of the platform or its config.
	blind atomic.Bool

	mu    sync.Mutex
	asked []right
}

// rights returns the right to make each read so far.
func (s *secrets) rights() []right {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.asked)
}

func (s *secrets) record(resource, namespace, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := (right{Verb: "get", Resource: resource, Namespace: namespace, Name: name}); !slices.Contains(s.asked, r) {
		s.asked = append(s.asked, r)
	}
}

func (s *secrets) Secret(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	s.record("secrets", namespace, name)
	return s.read(func(k *kube.Secrets) (map[string][]byte, error) { return k.Secret(ctx, namespace, name) })
}

func (s *secrets) ConfigMap(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	s.record("configmaps", namespace, name)
	return s.read(func(k *kube.Secrets) (map[string][]byte, error) { return k.ConfigMap(ctx, namespace, name) })
}

func (s *secrets) read(get func(*kube.Secrets) (map[string][]byte, error)) (data map[string][]byte, err error) {
	k, err := s.open()
	if err == nil {
		data, err = get(k)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		s.blind.Store(true)
	}
	return data, err
}
