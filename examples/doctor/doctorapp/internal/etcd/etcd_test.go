package etcd

import (
	"errors"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/check"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/cluster"
	"github.com/providerkit/providerkit/internal/testenv/apiserver"
	"github.com/providerkit/providerkit/internal/testenv/etcdcluster"
	"github.com/providerkit/providerkit/internal/testenv/etcdkubelet"
)

func TestADirectConnectionCannotWrite(t *testing.T) {
	if err := (readOnlyEtcd{}).Remove(t.Context(), etcdclean.Member{}, 1); !errors.Is(err, errEtcdWrite) {
		t.Errorf("a direct removal gave %v", err)
	}
	if err := (readOnlyEtcd{}).MoveLeader(t.Context(), etcdclean.Member{}, 1); !errors.Is(err, errEtcdWrite) {
		t.Errorf("a direct move of the leader gave %v", err)
	}
}

// This goes beneath readOnlyEtcd to the transport's own guard, which the built program gives no way to reach.
func TestARemovalThroughTheEtcdPodsIsNeverSent(t *testing.T) {
	server, members := apiserver.Start(t), etcdcluster.Start(t, etcdcluster.Options{})
	etcdkubelet.Start(t, server, members, "")
	d := &diagnosis{&check.Run{Target: cluster.Location{Kubeconfig: server.Kubeconfig(t, "root", "system:masters")}}}
	client, _, err := d.connectEtcd(etcdFlags{distribution: "kubeadm"})
	if err != nil {
		t.Fatal(err)
	}
	via := members.Leader()
	err = client.Client.Remove(t.Context(), etcdclean.Member{ID: via.ID, Name: via.Name}, members.Followers()[0].ID)
	if err == nil || !strings.Contains(err.Error(), "never writes") {
		t.Fatalf("got %v, want a refusal", err)
	}
}
