package ccm_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/internal/testenv"
	"github.com/providerkit/providerkit/internal/testenv/apiserver"
)

const (
	namespace = "kube-system"
	patience  = 3 * time.Minute
)

// A stage is the built binary and an API server that has the manifest applied.
type stage struct {
	*apiserver.Server
	binary     string
	kubeconfig string // of the manifest's service account
}

func newStage(t *testing.T) *stage {
	s := &stage{Server: apiserver.Start(t), binary: testenv.Build(t, "examples/ccm"), kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	s.applyManifest(t)

	token, err := s.Client.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), "cloud-controller-manager", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(t, err)
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"c": {Server: s.Config.Host, CertificateAuthorityData: s.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"u": {Token: token.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"x": {Cluster: "c", AuthInfo: "u"}},
		CurrentContext: "x",
	}, s.kubeconfig))
	return s
}

func (s *stage) applyManifest(t *testing.T) {
	f, err := os.Open(filepath.Join(testenv.Root(), "examples/ccm/manifest.yaml"))
	must(t, err)
	defer f.Close()
	client, decoder := dynamic.NewForConfigOrDie(s.Config), yaml.NewYAMLToJSONDecoder(bufio.NewReader(f))
	for {
		var o unstructured.Unstructured
		if err := decoder.Decode(&o); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		resource := o.GroupVersionKind().GroupVersion().WithResource(strings.ToLower(o.GetKind()) + "s")
		_, err := client.Resource(resource).Namespace(o.GetNamespace()).Create(t.Context(), &o, metav1.CreateOptions{FieldValidation: "Strict"})
		must(t, err)
	}
}

// A run is one test's use of the stage, which it leaves with no Nodes.
type run struct {
	*testing.T
	*stage
	cluster *ccmtest.Cluster
	vms     byte
	log     string // the file of the last process
	stop    func() // ends it
}

func (s *stage) run(t *testing.T, name string, test func(*run)) {
	t.Run(name, func(t *testing.T) {
		r := &run{T: t, stage: s, cluster: &ccmtest.Cluster{Client: s.Client}}
		t.Cleanup(func() {
			ctx, core := context.Background(), s.Client.CoreV1()
			must(t, core.Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
			must(t, core.Events("default").DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
			must(t, core.Secrets(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
			must(t, s.Client.CoordinationV1().Leases(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "metadata.name=cloud-controller-manager"}))
		})
		test(r)
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// command keeps the binary from the tester's environment, and so from any endpoint named there.
func (r *run) command(args ...string) *exec.Cmd {
	cmd := exec.Command(r.binary, append([]string{
		"--kubeconfig=" + r.kubeconfig, "--secure-port=0", "--leader-elect-lease-duration=3m", "--leader-elect-renew-deadline=2m",
		"--node-monitor-period=100ms", "--node-status-update-frequency=500ms", "--kube-api-qps=200", "--kube-api-burst=200",
		"--instance-max-age=1s", "--proof-interval=300ms", "--min-node-age=1ms",
	}, args...)...)
	cmd.Env = []string{"POD_NAMESPACE=" + namespace}
	return cmd
}

// start runs the binary until r.stop or the test's end, when it must exit cleanly with no permission refused.
func (r *run) start(args ...string) {
	r.log = filepath.Join(r.TempDir(), "log")
	log, err := os.Create(r.log)
	must(r.T, err)
	cmd := r.command(args...)
	cmd.Stdout, cmd.Stderr = log, log
	must(r.T, cmd.Start())
	r.stop = sync.OnceFunc(func() {
		kill := time.AfterFunc(patience, func() { _ = cmd.Process.Kill() })
		defer kill.Stop()
		if err := errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait(), log.Close()); err != nil {
			r.Errorf("stopping the CCM: %v", err)
		}
		text := r.output()
		if strings.Contains(text, "is forbidden") {
			r.Error("the manifest lacks a permission")
		}
		if r.Failed() {
			r.Logf("the CCM's log ends:\n%s", text[max(0, len(text)-6000):])
		}
	})
	r.Cleanup(r.stop)
}

func (r *run) output() string {
	text, err := os.ReadFile(r.log)
	must(r.T, err)
	return string(text)
}

// A server is a simulated platform with a config file.
type server interface {
	instancestest.Platform
	WriteConfig(dir string) (string, error)
	Close()
}

// serve closes s at the test's end, and returns its config file.
func (r *run) serve(s server, err error) string {
	must(r.T, err)
	r.Cleanup(s.Close)
	path, err := s.WriteConfig(r.TempDir())
	must(r.T, err)
	return path
}

// register makes a VM, whose kubelet registers its Node.
func (r *run) register(p instancestest.Platform, name string) instances.Node {
	r.vms++
	ip := netip.AddrFrom4([4]byte{192, 0, 2, r.vms})
	n, err := p.AddVM(name, ip)
	must(r.T, err)
	n.NodeIPs = []netip.Addr{ip}
	must(r.T, r.cluster.Register(r.Context(), n))
	return n
}

func (r *run) await(name string, done func(*corev1.Node) bool) *corev1.Node {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	node, err := r.cluster.Await(ctx, name, done)
	must(r.T, err)
	return node
}

func (r *run) wantInitialized(nodes ...instances.Node) {
	r.Helper()
	for _, n := range nodes {
		node := r.await(n.Name, ccmtest.Initialized)
		address := corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: n.NodeIPs[0].String()}
		if node.Spec.ProviderID != n.ProviderID || !slices.Contains(node.Status.Addresses, address) || node.Labels[corev1.LabelTopologyZone] == "" {
			r.Errorf("%s got %q, %v, %v; want %q, %v and a zone", n.Name, node.Spec.ProviderID, node.Status.Addresses, node.Labels, n.ProviderID, address)
		}
	}
}

func (r *run) wantPresent(names ...string) {
	r.Helper()
	for _, name := range names {
		if r.await(name, func(*corev1.Node) bool { return true }) == nil {
			r.Fatalf("%s was deleted", name)
		}
	}
}

func (r *run) setReady(name string, ready bool) {
	must(r.T, r.cluster.SetReady(r.Context(), name, ready))
}

func (r *run) eventually(what string, done func() bool) {
	r.Helper()
	err := wait.PollUntilContextTimeout(r.Context(), 50*time.Millisecond, patience, true, func(context.Context) (bool, error) { return done(), nil })
	if err != nil {
		r.Fatalf("waiting for %s: %v", what, err)
	}
}

// endure fails every request to p until the lifecycle controller has asked about a Node that is not
// Ready many times over, and calls meanwhile during the outage.
func (r *run) endure(p instancestest.Platform, fault instancestest.Fault, name string, meanwhile func()) {
	r.Helper()
	failures := func() int { return strings.Count(r.output(), fmt.Sprintf("error checking if node %s exists", name)) }
	before := failures()
	p.Faults().Fail(fault)
	defer p.Faults().Clear()
	r.setReady(name, false)
	r.eventually("failed lookups", func() bool { r.wantPresent(name); return failures() >= before+10 })
	meanwhile()
	r.wantPresent(name)
}
