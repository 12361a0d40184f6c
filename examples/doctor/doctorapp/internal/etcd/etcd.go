// Package etcd shows etcd's members, and the step that the cleaner would take.
package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/transport"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/etcdclean/etcdclient"
	"github.com/providerkit/providerkit/etcdclean/podexec"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/check"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/cluster"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/report"
)

type etcdFlags struct {
	distribution, capiCluster string
	endpoints                 []string
	tls                       transport.TLSConfig
}

type diagnosis struct{ *check.Run }

// Command returns "doctor etcd".
func Command(run *check.Run) *cobra.Command {
	d := &diagnosis{Run: run}
	var f etcdFlags
	cmd := &cobra.Command{
		Use:   "etcd [NODE...] --distribution kubeadm|rke2|k3s",
		Short: "Show etcd's members, their health, and the step that the cleaner would take",
		Long: "Show etcd's members, their health, and the step that the cleaner would take: in a sweep, and\n" +
			"to remove each Node that is named. It runs etcdctl in the etcd pods, unless --endpoints is given.",
		Example: "  doctor etcd --distribution rke2\n  doctor etcd --distribution kubeadm cp-2",
		PreRunE: func(*cobra.Command, []string) error {
			if !slices.Contains([]etcdclean.Distribution{etcdclean.Kubeadm, etcdclean.RKE2, etcdclean.K3s}, etcdclean.Distribution(f.distribution)) {
				return errors.New("set --distribution to kubeadm, rke2 or k3s")
			}
			if f.distribution == string(etcdclean.K3s) && len(f.endpoints) == 0 {
				return errors.New("k3s has no etcd pod; give --endpoints, --cacert, --cert and --key")
			}
			return nil
		},
		RunE: d.Check(func(ctx context.Context, names []string) error { return d.checkEtcd(ctx, f, names) }),
	}
	fs := cmd.Flags()
	fs.StringVar(&f.distribution, "distribution", "", "kubeadm, rke2 or k3s: how members are named, and where their certificates are.")
	fs.StringVar(&f.capiCluster, "capi-cluster", "", "The Cluster whose Machines count. (default: the one that the Nodes' annotations name)")
	fs.StringSliceVar(&f.endpoints, "endpoints", nil, "Client URLs, to connect directly.")
	fs.StringVar(&f.tls.CAFile, "cacert", "", "With --endpoints: the file of etcd's CA.")
	fs.StringVar(&f.tls.CertFile, "cert", "", "With --endpoints: the file of a client certificate.")
	fs.StringVar(&f.tls.KeyFile, "key", "", "With --endpoints: the file of its key.")
	return cmd
}

// readOnlyEtcd is the guard for a direct connection, which has no HTTP transport to hold one.
type readOnlyEtcd struct{ etcdclean.Client }

var errEtcdWrite = errors.New("doctor never writes, and refused to change etcd")

func (readOnlyEtcd) MoveLeader(context.Context, etcdclean.Member, etcdclean.ID) error {
	return errEtcdWrite
}

func (readOnlyEtcd) Remove(context.Context, etcdclean.Member, etcdclean.ID) error {
	return errEtcdWrite
}

// An etcdctl gives the words with which a person would run etcdctl against a member.
type etcdctl func(ctx context.Context, via etcdclean.Member) ([]string, error)

func (d *diagnosis) connectEtcd(f etcdFlags) (readOnlyEtcd, etcdctl, error) {
	if len(f.endpoints) == 0 {
		c, err := d.Connect()
		if err != nil {
			return readOnlyEtcd{}, nil, err
		}
		client, err := podexec.New(podexec.Config{REST: cluster.Guarded(c.Config, cluster.IsEtcdRead), Distribution: etcdclean.Distribution(f.distribution)})
		return readOnlyEtcd{client}, func(ctx context.Context, via etcdclean.Member) ([]string, error) {
			args, err := client.KubectlArgs(ctx, via)
			return slices.Concat(c.Tool("kubectl"), args), err
		}, err
	}
	tlsConfig, err := transport.TLSConfigFor(&transport.Config{TLS: f.tls})
	if err != nil {
		return readOnlyEtcd{}, nil, fmt.Errorf("reading --cacert, --cert and --key: %w", err)
	}
	client, err := etcdclient.New(etcdclient.Config{Endpoints: f.endpoints, TLS: tlsConfig})
	return readOnlyEtcd{client}, func(_ context.Context, via etcdclean.Member) ([]string, error) {
		words := []string{"etcdctl", "--endpoints=" + strings.Join(via.ClientURLs, ","), "--cacert=" + f.tls.CAFile, "--cert=" + f.tls.CertFile, "--key=" + f.tls.KeyFile}
		return slices.DeleteFunc(words, func(word string) bool { return strings.HasSuffix(word, "=") }), nil
	}, err
}

func (d *diagnosis) checkEtcd(ctx context.Context, f etcdFlags, names []string) error {
	client, ctl, err := d.connectEtcd(f)
	if err != nil {
		return err
	}
	planner := etcdclean.Planner{Distribution: etcdclean.Distribution(f.distribution)}
	cleaner, err := etcdclean.New(client, etcdclean.Options{Distribution: planner.Distribution, Timeout: d.RequestTimeout})
	if err != nil {
		return err
	}
	d.Progress.Say("probing etcd's members")
	state, err := cleaner.Observe(ctx)
	if err != nil {
		return err
	}
	d.showMembers(state)

	machines, err := d.controlPlane(ctx, f)
	if err != nil {
		d.Skip("the cleaner's next step", err)
		return nil
	}
	s := report.Subject{Object: "Cleaner", Summary: "knows " + report.Count(len(machines), "control-plane machine")}
	defer func() { d.Show(s) }()
	for _, name := range names {
		i := slices.IndexFunc(machines, func(m etcdclean.Machine) bool { return m.NodeName == name })
		m := etcdclean.Machine{NodeName: name}
		if i >= 0 {
			m = machines[i]
		}
		step, err := planner.Remove(state, m)
		if err != nil {
			return err
		}
		s.Note("to remove", name+": "+step.String())
	}

	now, later, err := sweeps(planner, state, machines)
	if err != nil {
		return err
	}
	s.Note("sweep", now.String())
	if later.Action != now.Action {
		s.Note("then", "if nothing changes, "+string(later.Action)+" "+later.Member.String())
	}
	switch later.Action {
	case etcdclean.Refuse:
		d.Find(report.Finding{Object: "etcd", Reason: string(later.Reason), Cause: later.Message, Fix: "mend that by hand; until then the cleaner removes nothing"})
	case etcdclean.RemoveMember:
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(d.RequestTimeout, untimed))
		defer cancel()
		d.Find(staleMember(ctx, state, later.Member, ctl))
	}
	return nil
}

func (d *diagnosis) showMembers(state etcdclean.State) {
	for _, m := range state.Members {
		s := report.Subject{Object: "Member " + m.String(), Summary: "healthy voter"}
		switch {
		case !m.Healthy:
			s.Summary = "failing"
			d.Find(report.Finding{
				Object: s.Object, Reason: "MemberUnhealthy", Cause: fmt.Sprint("it failed its probe: ", m.Err),
				Fix: "bring its machine and its etcd back, or remove the member before another machine joins",
			})
		case m.Learner:
			s.Summary = "healthy learner"
		case m.ID == state.Leader:
			s.Summary = "healthy leader"
		}
		s.Note("peer URL", strings.Join(m.PeerURLs, ", "))
		d.Show(s)
	}
}

func staleMember(ctx context.Context, state etcdclean.State, m etcdclean.Member, ctl etcdctl) report.Finding {
	f := report.Finding{
		Object: "Member " + m.String(), Reason: "StaleMember",
		Cause: "no machine accounts for it and it is failing, which keeps the next machine from joining",
		Fix:   "if it is still so in five minutes, remove it; the other members keep their quorum",
	}
	if i := slices.IndexFunc(state.Members, func(via etcdclean.MemberState) bool { return via.Healthy && !via.Learner }); i >= 0 {
		if words, err := ctl(ctx, state.Members[i].Member); err == nil {
			f.Command = report.Shell(append(words, "member", "remove", m.ID.String())...)
		}
	}
	return f
}
