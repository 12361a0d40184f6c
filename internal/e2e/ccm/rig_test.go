package ccm_test

import (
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
	authorizationv1 "k8s.io/api/authorization/v1"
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
	"github.com/providerkit/providerkit/internal/testenv/apiserver"
)

const (
	namespace = "kube-system"
	patience  = 3 * time.Minute
)

// A stage is the built binary, a cluster's API server, and another for Harvester and KubeVirt.
type stage struct {
	*apiserver.Server
	host     *apiserver.Server
	binary   string
	installs int
}

func newStage(t *testing.T) *stage {
	return &stage{Server: apiserver.Start(t), host: apiserver.Start(t, "testdata/loadbalancer-crd.yaml"), binary: staticBinary(t)}
}

// apply creates the objects of a manifest until the run ends.
func (r *run) apply(on *apiserver.Server, manifest string) {
	client, decoder := dynamic.NewForConfigOrDie(on.Config), yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest))
	for {
		var o unstructured.Unstructured
		if err := decoder.Decode(&o.Object); errors.Is(err, io.EOF) {
			return
		} else if must(r.T, err); o.Object == nil {
			continue
		}
		objects := client.Resource(o.GroupVersionKind().GroupVersion().WithResource(strings.ToLower(o.GetKind()) + "s")).Namespace(o.GetNamespace())
		_, err := objects.Create(r.Context(), &o, metav1.CreateOptions{FieldValidation: "Strict"})
		must(r.T, err)
		r.Cleanup(func() { must(r.T, objects.Delete(context.Background(), o.GetName(), metav1.DeleteOptions{})) })
	}
}

// may asks the API server about a service account, named as namespace:name.
func (r *run) may(on *apiserver.Server, account string, what authorizationv1.ResourceAttributes) bool {
	review, err := on.Client.AuthorizationV1().SubjectAccessReviews().Create(r.Context(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: "system:serviceaccount:" + account, ResourceAttributes: &what},
	}, metav1.CreateOptions{})
	must(r.T, err)
	return review.Status.Allowed
}

func (r *run) token(on *apiserver.Server, namespace, account string) string {
	token, err := on.Client.CoreV1().ServiceAccounts(namespace).CreateToken(r.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(r.T, err)
	return token.Status.Token
}

// newAccount returns a name that no earlier run has left in the API server's caches.
func (r *run) newAccount() string {
	r.installs++
	return fmt.Sprint("ccm-", r.installs)
}

// runAs waits for the account's roles to apply, and makes it the binary's.
func (r *run) runAs(account string) {
	r.eventually("the roles", func() bool {
		return r.may(r.Server, namespace+":"+account, authorizationv1.ResourceAttributes{Verb: "list", Resource: "nodes"}) &&
			r.may(r.Server, namespace+":"+account, authorizationv1.ResourceAttributes{Verb: "create", Group: "coordination.k8s.io", Resource: "leases", Namespace: namespace})
	})
	r.account, r.kubeconfig = account, filepath.Join(r.TempDir(), "kubeconfig")
	must(r.T, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"c": {Server: r.Config.Host, CertificateAuthorityData: r.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"u": {Token: r.token(r.Server, namespace, account)}},
		Contexts:       map[string]*clientcmdapi.Context{"x": {Cluster: "c", AuthInfo: "u"}},
		CurrentContext: "x",
	}, r.kubeconfig))
}

// A run is one test's use of the stage, which it leaves with no Nodes.
type run struct {
	*testing.T
	*stage
	cluster *ccmtest.Cluster
	vms     byte

	account, kubeconfig string         // the binary's
	pod                 corev1.PodSpec // the chart's

	log    string // the file of the last process
	stop   func() // ends it
	exited <-chan struct{}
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

// command has the arguments of the chart that was installed last, and then args. It keeps the binary
// from the tester's environment, and so from any endpoint named there.
func (r *run) command(args ...string) *exec.Cmd {
	cmd := exec.Command(r.binary, slices.Concat(r.pod.Containers[0].Args, []string{
		"--kubeconfig=" + r.kubeconfig, "--secure-port=0", "--leader-elect-lease-duration=3m", "--leader-elect-renew-deadline=2m",
		"--node-monitor-period=100ms", "--node-status-update-frequency=500ms", "--kube-api-qps=200", "--kube-api-burst=200",
		"--instance-max-age=1s", "--proof-interval=300ms", "--min-node-age=1ms",
	}, args)...)
	cmd.Env = []string{"POD_NAMESPACE=" + namespace}
	return cmd
}

// start runs the binary until r.stop or the test's end, when it must exit cleanly with no permission refused.
func (r *run) start(args ...string) { r.launch(r.command(args...)) }

func (r *run) launch(cmd *exec.Cmd) {
	r.log = filepath.Join(r.TempDir(), "log")
	log, err := os.Create(r.log)
	must(r.T, err)
	cmd.Stdout, cmd.Stderr = log, log
	must(r.T, cmd.Start())
	var exit error
	exited := make(chan struct{})
	go func() { exit = cmd.Wait(); close(exited) }()
	r.exited = exited
	r.stop = sync.OnceFunc(func() {
		kill := time.AfterFunc(patience, func() { _ = cmd.Process.Kill() })
		defer kill.Stop()
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have ended by itself
		<-exited
		if err := errors.Join(exit, log.Close()); err != nil {
			r.Errorf("stopping the CCM: %v", err)
		}
		text := r.output()
		if strings.Contains(text, "is forbidden") {
			r.Error("its roles lack a permission")
		}
		if r.Failed() {
			r.Logf("the CCM's log ends:\n%s", text[max(0, len(text)-6000):])
		}
	})
	r.Cleanup(r.stop)
}

func (r *run) output() string { return r.read(r.log) }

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
	go func(exited <-chan struct{}) {
		select {
		case <-exited:
			cancel()
		case <-ctx.Done():
		}
	}(r.exited)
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
	sent := p.Faults().Traffic().Requests
	defer p.Faults().Clear()
	r.setReady(name, false)
	r.eventually("failed lookups", func() bool {
		r.wantPresent(name)
		// While a read hangs, callers get the last answer and no error.
		return failures() >= before+10 || fault == instancestest.Hang && p.Faults().Traffic().Requests > sent
	})
	meanwhile()
	r.wantPresent(name)
}

// refused runs the binary, which must end with an error that has each of these parts.
func (r *run) refused(args []string, parts ...string) string {
	r.Helper()
	cmd := r.command(args...)
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	must(r.T, cmd.Start())
	kill := time.AfterFunc(patience, func() { _ = cmd.Process.Kill() })
	defer kill.Stop()
	err := cmd.Wait()
	if cmd.ProcessState.ExitCode() != 1 || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(out.String(), part) }) {
		r.Errorf("got %v; want a refusal with %q:\n%s", err, parts, &out)
	}
	return out.String()
}

func (r *run) read(path string) string {
	text, err := os.ReadFile(path)
	must(r.T, err)
	return string(text)
}

func (r *run) write(path, text string) {
	must(r.T, os.MkdirAll(filepath.Dir(path), 0o755))
	must(r.T, os.WriteFile(path, []byte(text), 0o644))
}
