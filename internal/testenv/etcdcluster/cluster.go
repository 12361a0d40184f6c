// Package etcdcluster runs real etcd clusters with TLS for the project's tests.
package etcdcluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/providerkit/providerkit/etcdclean"
)

// Options describe a cluster. The zero value is three kubeadm members, cp-1 to cp-3, of the current release.
type Options struct {
	Size         int
	Prefix       string // of the node names
	Distribution etcdclean.Distribution
	Release      Release
}

// A Cluster is a running etcd cluster. Use it from the test that started it.
type Cluster struct {
	Options
	CA      *KeyPair
	Client  *KeyPair  // a client certificate
	Members []*Member // all that were ever added, in order

	t      testing.TB
	dir    string
	subnet string
	hosts  int
}

// Start runs a cluster until the test ends. etcd rejects some changes for the first 5 seconds.
func Start(t testing.TB, opts Options) *Cluster {
	t.Helper()
	opts.Size, opts.Prefix = cmp.Or(opts.Size, 3), cmp.Or(opts.Prefix, "cp")
	opts.Distribution = cmp.Or(opts.Distribution, etcdclean.Kubeadm)
	if opts.Release.Dir == "" {
		opts.Release = Current(t)
	}
	c := &Cluster{Options: opts, CA: NewCA(t), t: t, dir: t.TempDir(), subnet: claimSubnet(t)}
	c.Client = c.CA.Issue(t)
	t.Cleanup(c.stop)

	var initial []string
	for i := range opts.Size {
		m := c.newMember(fmt.Sprintf("%s-%d", opts.Prefix, i+1))
		c.Members, initial = append(c.Members, m), append(initial, m.Name+"="+m.PeerURL)
	}
	for _, m := range c.Members {
		m.start(initial, "new")
	}
	for _, m := range c.Members {
		c.await(m)
	}
	return c
}

func (c *Cluster) stop() {
	for _, m := range c.Members {
		m.Crash()
		if c.t.Failed() && m.Started() {
			c.t.Logf("the end of %s's log:\n%s", m.Name, m.logTail())
		}
	}
}

// await waits until a member serves clients, and learns its ID.
func (c *Cluster) await(m *Member) {
	c.t.Helper()
	Eventually(c.t, m.Name+" to serve", func() error {
		if !m.Running() {
			c.t.Fatalf("%s exited", m.Name)
		}
		return m.serves()
	})
}

func (m *Member) serves() error {
	return m.call(func(ctx context.Context, client *clientv3.Client) error {
		opts := []clientv3.OpOption{}
		if m.Learner {
			opts = append(opts, clientv3.WithSerializable())
		}
		reply, err := client.Get(ctx, "health", opts...)
		if err == nil {
			m.ID = etcdclean.ID(reply.Header.MemberId)
		}
		return err
	})
}

// TLS returns a client's configuration.
func (c *Cluster) TLS() *tls.Config {
	return &tls.Config{RootCAs: c.CA.Pool(), Certificates: []tls.Certificate{c.Client.TLS}}
}

// Endpoints returns the client URLs of the members that were ever started.
func (c *Cluster) Endpoints() []string {
	var urls []string
	for _, m := range c.Members {
		if m.Started() {
			urls = append(urls, m.ClientURL)
		}
	}
	return urls
}

// Voters returns the voters that are running and not hung.
func (c *Cluster) Voters() []*Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m *Member) bool { return !m.Running() || m.hung.Load() || m.Learner })
}

// onVoter retries f on one voter after another.
func (c *Cluster) onVoter(what string, f func(context.Context, *clientv3.Client) error) {
	c.t.Helper()
	turn := 0
	Eventually(c.t, what, func() error {
		voters := c.Voters()
		if turn++; len(voters) == 0 {
			return errors.New("no voter is running")
		}
		return voters[turn%len(voters)].call(f)
	})
}

// Write fails the test unless a write succeeds.
func (c *Cluster) Write() {
	c.t.Helper()
	c.onVoter("a write", func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.Put(ctx, "written", "yes")
		return err
	})
}

func list(ctx context.Context, client *clientv3.Client) ([]*pb.Member, error) {
	// etcd 3.4 lists what it has applied, so read through the quorum first.
	if _, err := client.Get(ctx, "health"); err != nil {
		return nil, err
	}
	reply, err := client.MemberList(ctx)
	if err != nil {
		return nil, err
	}
	return reply.Members, nil
}

// Has reports whether m is in the member list. It needs quorum.
func (c *Cluster) Has(m *Member) bool {
	c.t.Helper()
	var members []*pb.Member
	c.onVoter("the member list", func(ctx context.Context, client *clientv3.Client) (err error) {
		members, err = list(ctx, client)
		return err
	})
	return slices.ContainsFunc(members, func(listed *pb.Member) bool { return etcdclean.ID(listed.ID) == m.ID })
}

// Leader returns the leader, once there is one that is running.
func (c *Cluster) Leader() *Member {
	c.t.Helper()
	var leader *Member
	c.onVoter("a leader", func(ctx context.Context, client *clientv3.Client) error {
		status, err := client.Status(ctx, client.Endpoints()[0])
		if err != nil {
			return err
		}
		for _, leader = range c.Voters() {
			if leader.ID == etcdclean.ID(status.Leader) {
				return nil
			}
		}
		return errors.New("no running member leads")
	})
	return leader
}

// Followers returns the [Cluster.Voters] but the leader.
func (c *Cluster) Followers() []*Member {
	c.t.Helper()
	leader := c.Leader()
	return slices.DeleteFunc(c.Voters(), func(m *Member) bool { return m == leader })
}

// Add adds a member to the list and does not start it, as when a machine fails part of the way through joining.
func (c *Cluster) Add(node string, learner bool) *Member {
	c.t.Helper()
	m := c.newMember(node)
	m.Learner = learner
	c.onVoter("etcd to admit "+node, func(ctx context.Context, client *clientv3.Client) error {
		// An earlier try may have committed after its timeout.
		members, err := list(ctx, client)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(members, func(listed *pb.Member) bool { return slices.Contains(listed.PeerURLs, m.PeerURL) }); i >= 0 {
			m.ID = etcdclean.ID(members[i].ID)
			return nil
		}
		add := client.MemberAdd
		if learner {
			add = client.MemberAddAsLearner
		}
		reply, err := add(ctx, []string{m.PeerURL})
		if err == nil {
			m.ID = etcdclean.ID(reply.Member.ID)
		}
		return err
	})
	c.Members = append(c.Members, m)
	return m
}

// Join adds a member and starts it. etcd admits none while a voter is down.
func (c *Cluster) Join(node string, learner bool) *Member {
	c.t.Helper()
	m := c.Add(node, learner)
	var initial []string
	c.onVoter("the member list", func(ctx context.Context, client *clientv3.Client) error {
		members, err := list(ctx, client)
		for _, listed := range members {
			initial = append(initial, cmp.Or(listed.Name, m.Name)+"="+listed.PeerURLs[0])
		}
		return err
	})
	Eventually(c.t, node+" to join", func() error {
		// It exits if the peer that it asks has not yet applied the addition.
		if !m.Running() {
			m.start(initial, "existing")
		}
		return m.serves()
	})
	return m
}
