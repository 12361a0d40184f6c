// Package doctorapp is the doctor command, for a program that adds platforms of its own. See docs/doctor.md.
package doctorapp

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/klog/v2"

	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/check"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/etcd"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/loadbalancers"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/nodes"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/platform"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/pools"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/rancher"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/report"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/vm"
	"github.com/providerkit/providerkit/instances/platforms"
	"github.com/providerkit/providerkit/internal/buildinfo"
)

// Main runs doctor on the process's arguments and environment, and returns its exit code. The platforms
// on offer are openers; nil means [platforms.DefaultOpeners]. It silences klog and handles SIGINT and
// SIGTERM, so call it only from a main function.
func Main(openers map[string]platforms.Opener) int {
	// Whatever the libraries would log is in the report.
	klog.SetLogger(logr.Discard())
	// A dependency adds a --version of its own, which would do nothing here.
	_ = pflag.CommandLine.MarkHidden("version")
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the process at once
	return run(ctx, openers, os.Args[1:], os.Environ(), os.Stdout, os.Stderr)
}

func run(ctx context.Context, openers map[string]platforms.Opener, args, environ []string, stdout, stderr io.Writer) int {
	if openers == nil {
		openers = platforms.DefaultOpeners()
	}
	d := &check.Run{Environ: environ, Openers: openers, Progress: report.StartProgress(stderr)}
	root, err := command(d)
	if err == nil {
		root.SetArgs(append([]string{}, args...))
		root.SetOut(stdout)
		root.SetErr(stderr)
		root, err = root.ExecuteContextC(ctx)
	}
	d.Progress.Stop()
	if err != nil {
		fmt.Fprintf(stderr, "doctor: %s\n", report.Printable(err.Error()))
		if root != nil {
			fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", root.CommandPath())
		}
		return report.ExitNotChecked
	}
	if !d.Checked {
		return report.ExitHealthy // it printed help
	}

	if d.Output == "json" {
		err = d.WriteJSON(stdout)
	} else {
		err = d.WriteText(stdout, environ)
	}
	if err != nil {
		fmt.Fprintf(stderr, "doctor: writing the report: %v\n", err)
		return report.ExitNotChecked
	}
	return d.ExitCode()
}

func command(d *check.Run) (*cobra.Command, error) {
	var version bool
	root := &cobra.Command{
		Use: "doctor",
		Long: "doctor says what is wrong with a cluster's Nodes, platform, address pools, VMs, etcd or\n" +
			"Rancher import, and how to mend it. It never writes.\n\n" +
			"It exits with 0 if all is healthy, 1 if it has findings, and 2 if something could not be checked.",
		Example:       "  doctor nodes --cloud-provider vsphere --cloud-config vsphere.conf\n  doctor vm -n default worker-1 --context harvester",
		SilenceUsage:  true,
		SilenceErrors: true,
		// Help would exit with 0, which a script takes for health.
		RunE: func(cmd *cobra.Command, _ []string) error {
			if version {
				_, err := fmt.Fprintln(cmd.OutOrStdout(), buildinfo.String())
				return err
			}
			return errors.New("name what to check: nodes, platform, loadbalancers, pools, vm, etcd or rancher")
		},
	}
	root.Flags().BoolVar(&version, "version", false, "Print the version.")
	root.SetGlobalNormalizationFunc(cliflag.WordSepNormalizeFunc)
	root.CompletionOptions.HiddenDefaultCmd = true
	fs := root.PersistentFlags()
	fs.StringVar(&d.Target.Kubeconfig, "kubeconfig", "", "The kubeconfig of the cluster to examine.")
	fs.StringVar(&d.Target.Context, "context", "", "The context of the cluster to examine.")
	fs.StringVar(&d.Management.Kubeconfig, "management-kubeconfig", "", "The kubeconfig of the cluster that runs Cluster API and Rancher, if that is another.")
	fs.StringVar(&d.Management.Context, "management-context", "", "The context of the cluster that runs Cluster API and Rancher, if that is another.")
	fs.StringVarP(&d.Namespace, "namespace", "n", "", "The namespace of the VM, of ConfigMap pools and IPAddressClaims, or of Clusters and Machines.")
	fs.StringVarP(&d.Output, "output", "o", "text", "The format: text or json.")
	d.RequestTimeout = 30 * time.Second
	standard := flag.NewFlagSet("", flag.ContinueOnError)
	standard.Func("request-timeout", "The `duration` to wait for each answer of Kubernetes or etcd; a bare number is seconds. (default 30s)", func(text string) (err error) {
		if d.RequestTimeout, err = clientcmd.ParseTimeout(text); err != nil || d.RequestTimeout < 0 {
			return errors.New("want a number of seconds, or a duration such as 2m")
		}
		return nil
	})
	fs.AddGoFlagSet(standard)

	root.AddCommand(pools.Command(d), vm.Command(d), etcd.Command(d), rancher.Command(d))
	return root, errors.Join(nodes.Command(d).AddTo(root), platform.Command(d).AddTo(root), loadbalancers.Command(d).AddTo(root))
}
