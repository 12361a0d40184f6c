package doctor_test

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/internal/testenv/etcdcluster"
	"github.com/providerkit/providerkit/internal/testenv/etcdkubelet"
)

// settles is want for etcd, where a loaded machine can make a healthy member miss a probe.
func (r *rig) settles(args []string, findings ...string) (got result) {
	r.Helper()
	r.eventually(func() error {
		if got = r.doctor(with(args, "--request-timeout=4s")...); !slices.Equal(got.reasons(), findings) || got.code != min(len(findings), exitFindings) {
			return fmt.Errorf("want %q, got:\n%s", findings, got.json)
		}
		return nil
	})
	return got
}

var etcdTests = map[string]func(*rig){
	"etcd: a departed machine's member, unless a Machine owns it": func(r *rig) {
		cluster := etcdcluster.Start(r, etcdcluster.Options{Prefix: "old"})
		kubelets := etcdkubelet.Start(r, r.plain, cluster, "")
		departed := cluster.Followers()[0]
		deleteNodes := func() {
			must(r, r.plain.Client.CoreV1().Nodes().DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		}
		r.Cleanup(deleteNodes)
		inPods := []string{"etcd", "--distribution=kubeadm", "--context=plain"}
		direct := with(inPods, "--endpoints="+strings.Join(cluster.Endpoints(), ","), "--cacert="+cluster.CA.CertFile, "--cert="+cluster.Client.CertFile, "--key="+cluster.Client.KeyFile)
		r.secrets = append(r.secrets, strings.Split(string(cluster.Client.KeyPEM), "\n")[1])

		r.wantUnchecked(inPods, "pods/exec")
		r.onPlain().bind("kube-system", "Role", "providerkit-doctor-etcd", inPods)
		r.wantText(r.settles(with(inPods, departed.NodeName)), "healthy leader", "no member is stale", departed.NodeName+": ")
		r.wantUnchecked(with(direct, "--management-context=hub"), "--capi-cluster")
		// On an etcd host there may be no kubeconfig.
		r.wantText(r.doctor(with(direct, "--context=none")...), "healthy leader", "the cleaner's next step")

		member := "Member " + etcdclean.Member{ID: departed.ID, Name: departed.Name}.String()
		kubelets.Delete(departed)
		departed.Crash()

		for tool, args := range map[string][]string{"kubectl": inPods, "etcdctl": direct} {
			got := r.settles(args, member+": MemberUnhealthy", member+": StaleMember")
			if command := got.Findings[1].Command; !strings.HasPrefix(command, tool) || !strings.HasSuffix(command, "member remove "+departed.ID.String()) {
				r.Errorf("%s does not remove %s", command, member)
			}
		}
		r.machine("m", fmt.Sprintf("spec: {clusterName: prod}, status: {nodeRef: {name: %s}}", departed.NodeName))
		r.wantText(r.settles(with(direct, "--management-context=hub", "--capi-cluster=prod"), member+": MemberUnhealthy"), "no member is stale")
		if !cluster.Has(departed) {
			r.Fatal("doctor removed a member")
		}

		// With no machine in sight, the cleaner refuses to judge the member.
		deleteNodes()
		refused := r.settles(direct, member+": MemberUnhealthy", "etcd: "+string(etcdclean.ReasonNoMachines))
		if strings.Contains(refused.json, "member remove") {
			r.Errorf("a refusal comes with a command that removes a member:\n%s", refused.json)
		}
	},
}
