// Package vm says why a Harvester VM does not run or shows no address.
package vm

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/check"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/report"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirtprovision"
)

type diagnosis struct{ *check.Run }

// Command returns "doctor vm".
func Command(run *check.Run) *cobra.Command {
	d := &diagnosis{Run: run}
	var cfg kubevirtprovision.Config
	cmd := &cobra.Command{
		Use:     "vm NAME",
		Short:   "Say why a Harvester VM does not run or shows no address, and lint its cloud-init",
		Example: "  doctor vm worker-1 -n default --context harvester",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one VM")
			}
			return nil
		},
		RunE: d.Check(func(ctx context.Context, args []string) error { return d.checkVM(ctx, cfg, args[0]) }),
	}
	cmd.Flags().StringVar(&cfg.ManagementNetwork, "management-network", "", "The network, as namespace/name, whose NIC gives the machine its addresses.")
	return cmd
}

func (d *diagnosis) checkVM(ctx context.Context, cfg kubevirtprovision.Config, name string) error {
	c, err := d.Connect()
	if err != nil {
		return err
	}
	cfg.Client, cfg.Namespace = c.Dynamic, c.Namespace
	x, err := kubevirtprovision.Explain(ctx, cfg, name)
	if apierrors.IsNotFound(err) { // a missing VM is a finding, so this is a missing kind
		return fmt.Errorf("%w; name Harvester's cluster with --context", err)
	} else if err != nil {
		return err
	}
	if x.Instance != nil {
		s := report.Subject{Object: "VM " + cfg.Namespace + "/" + name, Summary: "state: " + x.Instance.State.String()}
		for _, a := range x.Addresses {
			s.Note("address", fmt.Sprintf("%s (%s)", a.IP, a.Role))
		}
		s.Note("boot order", strings.Join(x.BootOrder, ", "))
		d.Show(s)
	}
	for _, f := range x.Findings {
		if tool, rest, ok := strings.Cut(f.Command, " "); ok {
			f.Command = report.Shell(c.Tool(tool)...) + " " + rest
		}
		d.Find(report.Finding{Object: f.Object, Reason: f.Reason, Warning: f.Warning, Cause: f.Cause, Fix: f.Fix, Command: f.Command})
	}
	for _, n := range x.NotChecked {
		d.Skip(n.Object, errors.New(n.Cause))
	}
	return nil
}
