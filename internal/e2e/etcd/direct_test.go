package etcd_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/etcdclean/etcdclient"
	"github.com/providerkit/providerkit/internal/testenv"
	"github.com/providerkit/providerkit/internal/testenv/etcdcluster"
)

func TestDirect(t *testing.T) {
	t.Parallel()
	// The scenarios of a group follow one another on one cluster, which each leaves whole.
	groups := map[string][]func(*rig){
		"crashed and hung targets":                       {crashedTarget, hungTarget},
		"unstarted and learner targets":                  {unstartedVoterTarget, learnerTarget},
		"leader target, late commit, refusal, no quorum": {leaderTarget, lateCommit, healthyTargetBesideHungMember, quorumLost},
	}
	tests := map[string]func(*testing.T){}
	for version, release := range releases {
		for size, distribution := range map[int]etcdclean.Distribution{3: etcdclean.Kubeadm, 5: etcdclean.K3s} {
			for name, scenarios := range groups {
				tests[fmt.Sprintf("%s/%d members/%s", version, size, name)] = func(t *testing.T) {
					if version != "3.6" || size != 3 {
						testenv.Slow(t)
					}
					cluster := etcdcluster.Start(t, etcdcluster.Options{Size: size, Distribution: distribution, Release: release(t)})
					r := newRig(t, cluster, direct(t, cluster, cluster.Endpoints()...))
					for _, scenario := range scenarios {
						scenario(r)
					}
				}
			}
		}
	}
	tests["down to the last voter from one endpoint"] = downToTheLastVoter
	tests["what the client reports"] = directClientReports
	etcdcluster.Together(t, tests)
}

func crashedTarget(r *rig) {
	target := r.Leader()
	target.Crash()
	r.sweep(target)
	r.replace()
}

func hungTarget(r *rig) {
	target := r.Followers()[0]
	target.Hang()
	r.removeMachine(target)
	r.replace()
}

func unstartedVoterTarget(r *rig) {
	target := r.Add(r.nextName(), false)
	r.remove(target, func() etcdclean.Result { return r.call(etcdclean.Machine{Addresses: []string{target.IP}}) })
	// The learner that the next scenario adds is the replacement.
}

func learnerTarget(r *rig) {
	started := r.Join(r.nextName(), true)
	state := r.healthy(append(r.Voters(), started)...)
	if !slices.ContainsFunc(state.Members, func(m etcdclean.MemberState) bool { return m.ID == started.ID && m.Learner }) {
		r.t.Errorf("%s is not listed as a learner in %v", started.Name, state.Members)
	}
	r.removeMachine(started)
	r.sweep(r.addLarge())
	r.replace()
}

func leaderTarget(r *rig) {
	target := r.Leader()
	r.spy.beforeRemove = func(etcdclean.Member) {
		// By what the Cleaner was told, since an election can come at any time.
		if etcdclean.ID(r.spy.leader.Load()) == target.ID {
			r.t.Errorf("the leader is being removed before it has handed over")
		}
	}
	r.removeMachine(target)
	r.spy.beforeRemove = nil
	r.replace()
}

// lateCommit hangs a majority between the probes and the removal. The members that hold the proposal
// are enough to block any election but their own, so it commits when the rest come back.
func lateCommit(r *rig) {
	target := r.Followers()[0]
	target.Crash()
	r.Write() // in case it had just been elected
	var hung []*etcdcluster.Member
	r.spy.beforeRemove = func(via etcdclean.Member) {
		for _, m := range r.Voters() {
			if m.ID != via.ID && len(hung) < r.Size/2 {
				m.Hang()
				hung = append(hung, m)
			}
		}
	}
	unconfirmed := false
	etcdcluster.Eventually(r.t, "a removal that times out and then commits", func() error {
		result := r.call(target.Machine())
		for _, m := range hung {
			m.Resume()
		}
		hung = nil
		if result.Done() && unconfirmed {
			return nil // it committed later still
		}
		if result.Done() {
			r.t.Fatalf("got %s while there was no quorum to commit it", result)
		}
		if result.Reason != etcdclean.ReasonUnconfirmed || result.Outcome != etcdclean.Retry || result.Member.ID != target.ID {
			return errors.New(result.String())
		}
		unconfirmed = true
		if r.Write(); r.Has(target) {
			return errors.New("the proposal was lost")
		}
		return nil
	})
	r.spy.beforeRemove, r.spy.removals = nil, nil
	pinned := target.Machine()
	pinned.MemberID = target.ID
	result := r.until("the retry", func() etcdclean.Result { return r.call(pinned) }, etcdclean.Result.Done)
	if result.Outcome != etcdclean.Absent || len(r.spy.removals) > 0 {
		r.t.Errorf("got %s and sent %v; want Absent and nothing sent", result, r.spy.removals)
	}
	r.replace()
}

// healthyTargetBesideHungMember is the removal that etcd itself accepts. It leaves the members hung.
func healthyTargetBesideHungMember(r *rig) {
	followers := r.Followers()
	hung, target := followers[:r.Size/2], followers[r.Size/2]
	// Each has then applied the last change of members, so any can be asked for the list afterwards.
	r.healthy(r.Voters()...)
	for _, m := range hung {
		m.Hang()
	}
	result := r.refuses(target, etcdclean.ReasonWouldLoseQuorum)
	if !strings.Contains(result.Message, hung[0].Name) {
		r.t.Errorf("the refusal does not name the hung member: %s", result)
	}
	if r.Write(); !r.Has(target) {
		r.t.Error("the target is gone")
	}
}

func quorumLost(r *rig) {
	var dead *etcdcluster.Member
	for len(r.Voters()) > r.Size/2 {
		dead = r.Voters()[0]
		dead.Crash()
	}
	result := r.refuses(dead, etcdclean.ReasonQuorumLost)
	for _, advice := range []string{fmt.Sprintf("bring %d of the %d voters back", r.Size/2+1, r.Size), "restore a snapshot"} {
		if !strings.Contains(result.Message, advice) {
			r.t.Errorf("the refusal lacks %q: %s", advice, result)
		}
	}
}

func downToTheLastVoter(t *testing.T) {
	cluster := etcdcluster.Start(t, etcdcluster.Options{})
	r := newRig(t, cluster, direct(t, cluster, cluster.Members[0].ClientURL))
	r.removeMachine(cluster.Members[0])
	r.removeMachine(r.Leader())
	r.refuses(r.Leader(), etcdclean.ReasonLastVoter)
	r.Write()
}

func directClientReports(t *testing.T) {
	cluster := etcdcluster.Start(t, etcdcluster.Options{})
	clientReports(t, cluster, direct(t, cluster, cluster.Endpoints()...))

	untrusting := cluster.TLS()
	untrusting.RootCAs = etcdcluster.NewCA(t).Pool()
	client, err := etcdclient.New(etcdclient.Config{Endpoints: cluster.Endpoints(), TLS: untrusting})
	must(t, err)
	_ = fails(t, "unknown authority", func(ctx context.Context) error {
		_, err := client.Members(ctx)
		return err
	})
}

// clientReports checks the parts of the Client contract that a healthy Cleaner never meets.
func clientReports(t *testing.T, cluster *etcdcluster.Cluster, client etcdclean.Client) {
	t.Helper()
	m := cluster.Voters()[0]
	via := etcdclean.Member{ID: m.ID, Name: m.Name, ClientURLs: []string{m.ClientURL}}

	// A dead member's name and address now belong to a living one.
	departed := via
	departed.ID++
	_ = fails(t, "member "+m.ID.String()+" answers there", func(ctx context.Context) error {
		_, err := client.Probe(ctx, departed)
		return err
	})

	err := fails(t, "member not found", func(ctx context.Context) error { return client.Remove(ctx, via, 0xfedcba9876543210) })
	if !errors.Is(err, etcdclean.ErrMemberNotFound) {
		t.Errorf("got %v, want ErrMemberNotFound", err)
	}
}

// fails waits for an error with the given text, and fails the test at once on a success.
func fails(t *testing.T, text string, call func(context.Context) error) (err error) {
	t.Helper()
	etcdcluster.Eventually(t, "an error with "+text, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), etcdcluster.Timeout)
		defer cancel()
		if err = call(ctx); err == nil {
			t.Fatalf("got success, want an error with %q", text)
		}
		if !strings.Contains(err.Error(), text) {
			return err
		}
		return nil
	})
	return err
}
