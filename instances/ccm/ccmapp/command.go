package ccmapp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/metrics/legacyregistry"
	genericapp "k8s.io/controller-manager/app"
	"k8s.io/controller-manager/controller"
	"k8s.io/klog/v2"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/kube"
)

const closeTimeout = 10 * time.Second

// Env is what a [Setup] has to work with.
type Env struct {
	Provider    string // --cloud-provider
	ConfigFile  string // --cloud-config
	ClusterName string // --cluster-name
	// Secrets reads through the controller's own account.
	Secrets instances.Secrets
}

// Setup makes the drivers. It may change opts, which already hold what the flags say.
// An error ends the process.
type Setup func(env Env, opts *ccm.Options) ([]instances.Driver, error)

// NewCommand returns the command, to be run with k8s.io/component-base/cli.Run.
// It also takes flags, which may be nil.
func NewCommand(setup Setup, flags *pflag.FlagSet) (*cobra.Command, error) {
	upstream, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		return nil, err
	}
	var opts ccm.Options
	var sets cliflag.NamedFlagSets
	addFlags(sets.FlagSet("providerkit"), &opts)
	if flags != nil {
		sets.FlagSet("provider").AddFlagSet(flags)
	}

	var cloud *ccm.Cloud
	initCloud := func(c *config.CompletedConfig) cloudprovider.Interface {
		var err error
		if cloud, err = newCloud(c, setup, opts); err != nil {
			// Upstream's hook cannot return an error.
			fmt.Fprintln(os.Stderr, "Error:", err)
			klog.FlushAndExit(klog.ExitFlushTimeout, 1)
		}
		return cloud
	}
	stop := make(chan struct{})
	cmd := app.NewCloudControllerManagerCommand(upstream, initCloud, controllers(), names.CCMControllerAliases(), sets, stop)

	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, cancel := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer cancel()
		context.AfterFunc(ctx, func() { close(stop) })
		err := run(cmd, args)
		if cloud == nil {
			return err
		}
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		return errors.Join(err, cloud.Close(ctx))
	}
	return cmd, nil
}

func newCloud(c *config.CompletedConfig, setup Setup, opts ccm.Options) (*ccm.Cloud, error) {
	shared := c.ComponentConfig.KubeCloudShared
	opts.Name, opts.Client, opts.RegisterMetrics = shared.CloudProvider.Name, c.Client, legacyregistry.Register
	drivers, err := setup(Env{
		Provider:    shared.CloudProvider.Name,
		ConfigFile:  shared.CloudProvider.CloudConfigFile,
		ClusterName: shared.ClusterName,
		Secrets:     kube.NewSecrets(c.Client),
	}, &opts)
	if err != nil {
		return nil, err
	}
	return ccm.New(drivers, opts)
}

// controllers are upstream's, less those that the cloud has no code for. Upstream would skip
// them too, but only after asking for permissions that they would never use.
func controllers() map[string]app.ControllerInitFuncConstructor {
	all := maps.Clone(app.DefaultInitFuncConstructors)
	for name, served := range map[string]func(cloudprovider.Interface) bool{
		names.ServiceLBController: func(c cloudprovider.Interface) bool { _, ok := c.LoadBalancer(); return ok },
		names.NodeRouteController: func(c cloudprovider.Interface) bool { _, ok := c.Routes(); return ok },
	} {
		entry := all[name]
		construct := entry.Constructor
		entry.Constructor = func(ctx app.ControllerInitContext, c *config.CompletedConfig, cloud cloudprovider.Interface) app.InitFunc {
			return func(runCtx context.Context, cc genericapp.ControllerContext) (controller.Interface, bool, error) {
				// Asked this late because a provider may know only once it is initialised.
				if !served(cloud) {
					return nil, false, nil
				}
				return construct(ctx, c, cloud)(runCtx, cc)
			}
		}
		all[name] = entry
	}
	return all
}
