package etcdcluster

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/providerkit/providerkit/etcdclean"
)

// A Member is an etcd process on a loopback address of its own, or an entry that never started.
type Member struct {
	ID                 etcdclean.ID
	NodeName           string
	Name               string // in etcd, by the distribution's rule
	IP                 string
	ClientURL, PeerURL string
	MetricsURL         string
	Learner            bool

	cluster *Cluster
	dir     string
	process *os.Process
	exited  chan struct{}
	hung    atomic.Bool
}

func (c *Cluster) newMember(node string) *Member {
	c.hosts++
	m := &Member{NodeName: node, Name: node, IP: fmt.Sprintf("%s.%d", c.subnet, c.hosts), cluster: c, dir: filepath.Join(c.dir, fmt.Sprint(c.hosts))}
	must(c.t, os.Mkdir(m.dir, 0o700))
	if c.Distribution != etcdclean.Kubeadm {
		m.Name = fmt.Sprintf("%s-%08x", node, 0x5eed0000+c.hosts)
	}
	m.ClientURL, m.PeerURL = "https://"+net.JoinHostPort(m.IP, clientPort), "https://"+net.JoinHostPort(m.IP, peerPort)
	m.MetricsURL = "http://" + net.JoinHostPort(m.IP, metricsPort)
	return m
}

// Machine describes the member's machine.
func (m *Member) Machine() etcdclean.Machine {
	return etcdclean.Machine{NodeName: m.NodeName, Addresses: []string{m.IP}}
}

func (m *Member) start(initialCluster []string, state string) {
	c, t := m.cluster, m.cluster.t
	pair := c.CA.Issue(t, m.IP)
	args := []string{
		"--name=" + m.Name, "--data-dir=" + filepath.Join(m.dir, "data"),
		"--listen-client-urls=" + m.ClientURL, "--advertise-client-urls=" + m.ClientURL,
		"--listen-peer-urls=" + m.PeerURL, "--initial-advertise-peer-urls=" + m.PeerURL,
		"--initial-cluster=" + strings.Join(initialCluster, ","), "--initial-cluster-state=" + state,
		"--heartbeat-interval=300", "--election-timeout=3000", "--pre-vote",
		"--listen-metrics-urls=" + m.MetricsURL, "--enable-grpc-gateway=false", "--logger=zap", "--log-level=warn",
	}
	for _, side := range []string{"--", "--peer-"} {
		args = append(args, side+"client-cert-auth", side+"trusted-ca-file="+c.CA.CertFile,
			side+"cert-file="+pair.CertFile, side+"key-file="+pair.KeyFile)
	}
	if c.Release.Version != "3.4" {
		args = append(args, "--unsafe-no-fsync")
	}
	log, err := os.Create(filepath.Join(m.dir, "log"))
	must(t, err)
	defer log.Close()
	cmd := exec.Command(filepath.Join(c.Release.Dir, "etcd"), args...)
	// Nothing is inherited, so that no ETCD_ variable or proxy of the developer's applies.
	cmd.Env = []string{"GOMAXPROCS=1"}
	cmd.Stdout, cmd.Stderr = log, log
	must(t, cmd.Start())
	exited := make(chan struct{})
	m.process, m.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
}

// Started reports whether the member ever had a process.
func (m *Member) Started() bool { return m.process != nil }

// Running reports whether its process exists, hung or not. A removed member's soon exits.
func (m *Member) Running() bool {
	select {
	case <-m.exited:
		return false
	default:
		return m.Started()
	}
}

// Crash kills the process.
func (m *Member) Crash() {
	if m.Started() {
		_ = m.process.Kill()
		<-m.exited
	}
}

// Hang stops the process with its connections open.
func (m *Member) Hang() {
	t := m.cluster.t
	t.Helper()
	must(t, m.process.Signal(syscall.SIGSTOP))
	// The signal is only queued: wait until every thread has stopped.
	var status syscall.WaitStatus
	Eventually(t, m.Name+" to stop", func() error {
		_, err := syscall.Wait4(m.process.Pid, &status, syscall.WUNTRACED, nil)
		return err
	})
	m.hung.Store(true)
}

// Resume undoes Hang.
func (m *Member) Resume() {
	must(m.cluster.t, m.process.Signal(syscall.SIGCONT))
	m.hung.Store(false)
}

// call uses etcd's own client, so that tests do not check the library with the library.
func (m *Member) call(f func(context.Context, *clientv3.Client) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	// The client would wait out the timeout for a process that has exited, as a removed or too early member's does.
	go func(exited <-chan struct{}) {
		select {
		case <-exited:
			cancel()
		case <-ctx.Done():
		}
	}(m.exited)
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{m.ClientURL}, TLS: m.cluster.TLS(), Logger: zap.NewNop()})
	if err != nil {
		return err
	}
	defer client.Close()
	if err := f(ctx, client); err != nil {
		return fmt.Errorf("%s: %w", m.Name, err)
	}
	return nil
}

func (m *Member) logTail() string {
	log, _ := os.ReadFile(filepath.Join(m.dir, "log"))
	return string(log[max(0, len(log)-600):])
}
