// Package provider gives a diagnosis the config file, flags and environment of a cloud-controller-manager.
package provider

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
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/check"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/report"
	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/ccm/ccmapp"
	"github.com/providerkit/providerkit/instances/kube"
	"github.com/providerkit/providerkit/instances/platforms"
)

// A Command takes the config file, flags and environment of a cloud-controller-manager.
type Command struct {
	*cobra.Command
	Provider, Config string
	Settings         platforms.Options
	Opts             ccm.Options

	run     *check.Run
	secrets *secrets
}

// New wraps cmd, which gets its flags from AddTo.
func New(d *check.Run, cmd *cobra.Command) *Command {
	p := &Command{Command: cmd, run: d, secrets: &secrets{open: sync.OnceValues(func() (*kube.Secrets, error) {
		c, err := d.Connect()
		if err != nil {
			return nil, err
		}
		return kube.NewSecrets(c), nil
	})}}
	p.Settings = platforms.Options{Openers: d.Openers, Environ: d.Environ, Secrets: p.secrets}
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if p.Config == "" {
			return errors.New("give the cloud-controller-manager's config file with --cloud-config")
		}
		return nil
	}
	return p
}

// AddTo makes p a subcommand, and gives it the controller's flags, but for those that root has.
func (p *Command) AddTo(root *cobra.Command) error {
	root.AddCommand(p.Command)
	fs := p.Flags()
	fs.AddFlagSet(root.PersistentFlags())
	fs.StringVar(&p.Provider, "cloud-provider", "", strings.Join(slices.Sorted(maps.Keys(p.Settings.Openers)), ", ")+", or providerkit for a file that lists several.")
	fs.StringVar(&p.Config, "cloud-config", "", "The cloud-controller-manager's config file.")
	p.Settings.AddFlags(fs)
	return ccmapp.BorrowFlags(fs, &p.Opts)
}

// Open reads the config file, and fills Opts from it.
func (p *Command) Open() (*platforms.Set, error) {
	if err := p.Settings.ApplyDefaults(p.Flags()); err != nil {
		return nil, err
	}
	set, err := platforms.Open(p.Provider, p.Config, p.Settings)
	if err != nil {
		return nil, err
	}
	set.Apply(&p.Opts)
	return set, nil
}

// LogOut runs even after an interrupt, since a vCenter has only so many sessions.
func LogOut(ctx context.Context, closeDrivers func(context.Context) error) {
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
	asked []Right
}

// A Right is something that an account may be allowed to do.
type Right = authorizationv1.ResourceAttributes

// WasBlind reports whether, since the last call, doctor's own rights or cluster kept a Secret from being read.
func (p *Command) WasBlind() bool { return p.secrets.blind.Swap(false) }

// SecretRights returns the right to read each Secret and ConfigMap that the drivers have asked for.
func (p *Command) SecretRights() []Right {
	s := p.secrets
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.asked)
}

func (s *secrets) record(resource, namespace, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := (Right{Verb: "get", Resource: resource, Namespace: namespace, Name: name}); !slices.Contains(s.asked, r) {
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

// ShowRemarks reports what the CCM would warn of.
func (p *Command) ShowRemarks(remarks []instances.Remark) {
	fixes := map[instances.RemarkKind]string{
		instances.RemarkUnknownKey: "correct the key, or remove it",
		instances.RemarkConflict:   "keep only the setting that you mean",
	}
	for _, r := range remarks {
		if fix := fixes[r.Kind]; fix != "" {
			p.run.Find(report.Finding{Object: "File " + r.File, Reason: string(r.Kind), Warning: true, Cause: r.Text, Fix: fix})
		}
	}
}
