// Package check holds what every diagnosis shares: the global flags, the clusters that they name, and the report.
package check

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/cluster"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/report"
	"github.com/providerkit/providerkit/instances/platforms"
)

// A Run is one run of the command: its flags, and its report so far.
type Run struct {
	report.Report
	Environ  []string
	Openers  map[string]platforms.Opener
	Progress *report.Progress

	Target, Management cluster.Location
	Namespace, Output  string
	RequestTimeout     time.Duration
	// Checked stays false if the command only printed help.
	Checked bool
}

// Check adapts a subcommand. An error from it is reported like any other check that could not be made.
func (d *Run) Check(examine func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if d.Output != "text" && d.Output != "json" {
			return fmt.Errorf("--output is %q; want text or json", d.Output)
		}
		d.Checked = true
		d.Progress.Say("checking " + cmd.Name())
		if err := examine(cmd.Context(), args); err != nil {
			d.Skip("doctor "+cmd.Name(), err)
		}
		return nil
	}
}

// Connect reaches the cluster to examine.
func (d *Run) Connect() (*cluster.Cluster, error) {
	return cluster.Connect(d.Target, d.Namespace, d.RequestTimeout)
}

// SeparateManagement reports whether the flags name a management cluster.
func (d *Run) SeparateManagement() bool { return d.Management != cluster.Location{} }

// ConnectManagement reaches the cluster that holds Cluster API's objects: by default, the one examined.
func (d *Run) ConnectManagement() (*cluster.Cluster, error) {
	if !d.SeparateManagement() {
		return d.Connect()
	}
	at := cluster.Location{Kubeconfig: cmp.Or(d.Management.Kubeconfig, d.Target.Kubeconfig), Context: d.Management.Context}
	return cluster.Connect(at, d.Namespace, d.RequestTimeout)
}

// Machines returns none for a cluster without Cluster API, unless the flags call it a management cluster.
func (d *Run) Machines(ctx context.Context) ([]cluster.Machine, error) {
	management, err := d.ConnectManagement()
	if err != nil {
		return nil, err
	}
	if d.SeparateManagement() {
		return cluster.List[cluster.Machine](ctx, management, cluster.Machines, d.Namespace)
	}
	return cluster.ListIfServed[cluster.Machine](ctx, management, cluster.Machines, d.Namespace)
}
