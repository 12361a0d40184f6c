// Command doctor diagnoses a cluster, its platform, its address pools and its etcd. It never writes.
//
//	doctor nodes --cloud-provider=P --cloud-config=FILE
//	doctor platform --cloud-provider=P --cloud-config=FILE
//	doctor loadbalancers --cloud-provider=P --cloud-config=FILE --cluster-name=NAME
//	doctor pools | vm NAME | etcd --distribution=D | rancher
//
// It exits with 0 if all is healthy, 1 if it has findings, and 2 if something could not be checked.
package main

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

	"github.com/providerkit/providerkit/instances/platforms"
	"github.com/providerkit/providerkit/internal/buildinfo"
)

func main() {
	// Whatever the libraries would log is in the report.
	klog.SetLogger(logr.Discard())
	// A dependency adds a --version of its own, which would do nothing here.
	_ = pflag.CommandLine.MarkHidden("version")
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Environ(), os.Stdout, os.Stderr))
}

// A doctor is one run of the command.
type doctor struct {
	report
	environ  []string
	openers  map[string]platforms.Opener
	progress *progress

	target, management location
	namespace, output  string
	requestTimeout     time.Duration
	ran                bool
}

func run(ctx context.Context, args, environ []string, stdout, stderr io.Writer) int {
	d := &doctor{environ: environ, openers: platforms.DefaultOpeners(), progress: startProgress(stderr)}
	root, err := d.command()
	if err == nil {
		root.SetArgs(append([]string{}, args...))
		root.SetOut(stdout)
		root.SetErr(stderr)
		root, err = root.ExecuteContextC(ctx)
	}
	d.progress.stop()
	if err != nil {
		fmt.Fprintf(stderr, "doctor: %s\n", printable(err.Error()))
		if root != nil {
			fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", root.CommandPath())
		}
		return exitNotChecked
	}
	if !d.ran {
		return exitHealthy // it printed help
	}

	if d.output == "json" {
		err = d.writeJSON(stdout)
	} else {
		err = d.writeText(stdout, styleFor(stdout, environ))
	}
	if err != nil {
		fmt.Fprintf(stderr, "doctor: writing the report: %v\n", err)
		return exitNotChecked
	}
	return d.exitCode()
}

func (d *doctor) command() (*cobra.Command, error) {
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
	fs.StringVar(&d.target.kubeconfig, "kubeconfig", "", "The kubeconfig of the cluster to examine.")
	fs.StringVar(&d.target.context, "context", "", "The context of the cluster to examine.")
	fs.StringVar(&d.management.kubeconfig, "management-kubeconfig", "", "The kubeconfig of the cluster that runs Cluster API and Rancher, if that is another.")
	fs.StringVar(&d.management.context, "management-context", "", "The context of the cluster that runs Cluster API and Rancher, if that is another.")
	fs.StringVarP(&d.namespace, "namespace", "n", "", "The namespace of the VM, of ConfigMap pools and IPAddressClaims, or of Clusters and Machines.")
	fs.StringVarP(&d.output, "output", "o", "text", "The format: text or json.")
	d.requestTimeout = 30 * time.Second
	standard := flag.NewFlagSet("", flag.ContinueOnError)
	standard.Func("request-timeout", "The `duration` to wait for each answer of Kubernetes or etcd; a bare number is seconds. (default 30s)", func(text string) (err error) {
		if d.requestTimeout, err = clientcmd.ParseTimeout(text); err != nil || d.requestTimeout < 0 {
			return errors.New("want a number of seconds, or a duration such as 2m")
		}
		return nil
	})
	fs.AddGoFlagSet(standard)

	nodes, platform, balancers := d.nodesCommand(), d.platformCommand(), d.loadBalancersCommand()
	root.AddCommand(nodes.Command, platform.Command, balancers.Command, d.poolsCommand(), d.vmCommand(), d.etcdCommand(), d.rancherCommand())
	return root, errors.Join(nodes.addFlags(), platform.addFlags(), balancers.addFlags())
}

// check adapts a subcommand. An error from it is reported like any other check that could not be made.
func (d *doctor) check(examine func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if d.output != "text" && d.output != "json" {
			return fmt.Errorf("--output is %q; want text or json", d.output)
		}
		d.ran = true
		d.progress.say("checking " + cmd.Name())
		if err := examine(cmd.Context(), args); err != nil {
			d.skip("doctor "+cmd.Name(), err)
		}
		return nil
	}
}
