package etcd_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/etcdclean/etcdclient"
	"github.com/providerkit/providerkit/internal/testenv/etcdcluster"
)

var releases = map[string]func(testing.TB) etcdcluster.Release{"3.6": etcdcluster.Current, "3.4": etcdcluster.Old}

// A rig is a real cluster and a Cleaner whose changes are recorded.
type rig struct {
	*etcdcluster.Cluster
	t       *testing.T
	spy     *spy
	cleaner *etcdclean.Cleaner
	joined  func(*etcdcluster.Member)
}

func newRig(t *testing.T, cluster *etcdcluster.Cluster, client etcdclean.Client) *rig {
	r := &rig{Cluster: cluster, t: t, spy: &spy{Client: client}, joined: func(*etcdcluster.Member) {}}
	// A hung member costs all of the timeout. A healthy one that misses it is asked again.
	var err error
	r.cleaner, err = etcdclean.New(r.spy, etcdclean.Options{Distribution: r.Distribution, Grace: 2 * time.Second, Timeout: 4 * time.Second})
	must(t, err)
	return r
}

func direct(t *testing.T, cluster *etcdcluster.Cluster, endpoints ...string) *etcdclient.Client {
	t.Helper()
	client, err := etcdclient.New(etcdclient.Config{Endpoints: endpoints, TLS: cluster.TLS()})
	must(t, err)
	return client
}

type spy struct {
	etcdclean.Client
	moves, removals []change
	beforeRemove    func(via etcdclean.Member)
	leader          atomic.Uint64 // as the last voter to pass a probe saw it
}

type change struct{ via, id etcdclean.ID }

func (s *spy) Probe(ctx context.Context, m etcdclean.Member) (etcdclean.Status, error) {
	status, err := s.Client.Probe(ctx, m)
	if err == nil && !m.Learner {
		s.leader.Store(uint64(status.Leader))
	}
	return status, err
}

func (s *spy) MoveLeader(ctx context.Context, leader etcdclean.Member, to etcdclean.ID) error {
	s.moves = append(s.moves, change{leader.ID, to})
	return s.Client.MoveLeader(ctx, leader, to)
}

func (s *spy) Remove(ctx context.Context, via etcdclean.Member, id etcdclean.ID) error {
	s.removals = append(s.removals, change{via.ID, id})
	if s.beforeRemove != nil {
		s.beforeRemove(via)
	}
	return s.Client.Remove(ctx, via, id)
}

func (r *rig) call(machine etcdclean.Machine) etcdclean.Result {
	r.t.Helper()
	result, err := r.cleaner.Remove(r.t.Context(), machine, etcdclean.CallOptions{})
	must(r.t, err)
	return result
}

// until calls as a reconcile loop would. On a loaded machine a healthy member can miss a probe.
func (r *rig) until(what string, call func() etcdclean.Result, want func(etcdclean.Result) bool) (result etcdclean.Result) {
	r.t.Helper()
	etcdcluster.Eventually(r.t, what, func() error {
		if result = call(); !want(result) {
			return errors.New(result.String())
		}
		return nil
	})
	return result
}

// remove removes a member, and checks with etcd's own client that it alone went and that writes succeed.
func (r *rig) remove(m *etcdcluster.Member, call func() etcdclean.Result) {
	r.t.Helper()
	r.spy.removals = nil
	r.until("the removal of "+m.Name, call, etcdclean.Result.Done)
	for _, sent := range r.spy.removals {
		if sent.id != m.ID || sent.via == m.ID {
			r.t.Fatalf("asked %s to remove %s; want another member asked to remove %s", sent.via, sent.id, m.ID)
		}
	}
	// First, or it could be asked for the list, and would not answer.
	m.Crash()
	if r.Has(m) {
		r.t.Fatalf("%s is still a member", m.Name)
	}
	r.Write()

	again := r.until("a repeated call", call, etcdclean.Result.Done)
	if again.Outcome != etcdclean.Absent {
		r.t.Errorf("repeated: got %s, want Absent", again)
	}
}

func (r *rig) removeMachine(m *etcdcluster.Member) {
	r.t.Helper()
	r.remove(m, func() etcdclean.Result { return r.call(m.Machine()) })
}

// sweep removes m by leaving its machine out of the list.
func (r *rig) sweep(m *etcdcluster.Member) {
	r.t.Helper()
	var machines []etcdclean.Machine
	for _, voter := range r.Voters() {
		machines = append(machines, voter.Machine())
	}
	r.remove(m, func() etcdclean.Result {
		result, err := r.cleaner.Sweep(r.t.Context(), machines, etcdclean.CallOptions{})
		must(r.t, err)
		return result
	})
}

func (r *rig) nextName() string { return fmt.Sprintf("%s-%d", r.Prefix, len(r.Members)+1) }

func (r *rig) replace() {
	r.t.Helper()
	r.joined(r.Join(r.nextName(), false))
	r.Write()
}

// refuses checks that no change is sent for a machine, and returns the refusal.
func (r *rig) refuses(m *etcdcluster.Member, reason etcdclean.Reason) etcdclean.Result {
	r.t.Helper()
	r.spy.moves, r.spy.removals = nil, nil
	return r.until("a refusal", func() etcdclean.Result {
		result := r.call(m.Machine())
		if sent := slices.Concat(r.spy.moves, r.spy.removals); len(sent) > 0 || result.Done() {
			r.t.Fatalf("got %s, and sent %v; want %s", result, sent, reason)
		}
		return result
	}, func(result etcdclean.Result) bool {
		return result.Outcome == etcdclean.Refused && result.Reason == reason
	})
}

// healthy waits until exactly these members pass their probes.
func (r *rig) healthy(members ...*etcdcluster.Member) (state etcdclean.State) {
	r.t.Helper()
	etcdcluster.Eventually(r.t, "the expected health", func() (err error) {
		if state, err = r.cleaner.Observe(r.t.Context()); err != nil {
			return err
		}
		for _, m := range state.Members {
			if m.Healthy != slices.ContainsFunc(members, func(want *etcdcluster.Member) bool { return want.ID == m.ID }) {
				return fmt.Errorf("%s: healthy is %t: %w", m.Member, m.Healthy, m.Err)
			}
		}
		return nil
	})
	return state
}

// addLarge adds an unstarted learner whose ID is above 2^63. etcd draws IDs at random.
func (r *rig) addLarge() *etcdcluster.Member {
	r.t.Helper()
	for {
		m := r.Add(r.nextName(), true)
		if m.ID > 1<<63 {
			return m
		}
		r.removeMachine(m)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
