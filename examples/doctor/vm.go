package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/providerkit/providerkit/instances/kubevirt/kubevirtprovision"
)

func (d *doctor) vmCommand() *cobra.Command {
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
		RunE: d.check(func(ctx context.Context, args []string) error { return d.checkVM(ctx, cfg, args[0]) }),
	}
	cmd.Flags().StringVar(&cfg.ManagementNetwork, "management-network", "", "The network, as namespace/name, whose NIC gives the machine its addresses.")
	return cmd
}

func (d *doctor) checkVM(ctx context.Context, cfg kubevirtprovision.Config, name string) error {
	c, err := d.connect(d.target)
	if err != nil {
		return err
	}
	cfg.Client, cfg.Namespace = c.dynamic, c.namespace
	x, err := kubevirtprovision.Explain(ctx, cfg, name)
	if apierrors.IsNotFound(err) { // a missing VM is a finding, so this is a missing kind
		return fmt.Errorf("%w; name Harvester's cluster with --context", err)
	} else if err != nil {
		return err
	}
	if x.Instance != nil {
		s := subject{Object: "VM " + cfg.Namespace + "/" + name, Summary: "state: " + x.Instance.State.String()}
		for _, a := range x.Addresses {
			s.note("address", fmt.Sprintf("%s (%s)", a.IP, a.Role))
		}
		s.note("boot order", strings.Join(x.BootOrder, ", "))
		d.show(s)
	}
	for _, f := range x.Findings {
		if tool, rest, ok := strings.Cut(f.Command, " "); ok {
			f.Command = shell(c.tool(tool)...) + " " + rest
		}
		d.find(finding{Object: f.Object, Reason: f.Reason, Warning: f.Warning, Cause: f.Cause, Fix: f.Fix, Command: f.Command})
	}
	for _, n := range x.NotChecked {
		d.skip(n.Object, errors.New(n.Cause))
	}
	return nil
}
