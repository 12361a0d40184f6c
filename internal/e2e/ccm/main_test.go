package ccm_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
	"github.com/providerkit/providerkit/instances/powervs/powervstest"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
	"github.com/providerkit/providerkit/internal/testenv"
)

func TestBuiltBinary(t *testing.T) {
	s := newStage(t)
	s.run(t, "vSphere", func(r *run) { testVSphere(r, "useServiceAccountCredentials=false") })
	s.run(t, "vSphereWithServiceAccountCredentials", func(r *run) { testenv.Slow(r); testVSphere(r, "useServiceAccountCredentials=true") })
	s.run(t, "Nutanix/"+string(nutanixtest.PC73OverAOS70), func(r *run) { testNutanix(r, nutanixtest.PC73OverAOS70) })
	for _, p := range []nutanixtest.Profile{nutanixtest.HiddenFromV4, nutanixtest.OtherBIOSUUID} {
		s.run(t, "Nutanix/"+string(p), func(r *run) { testenv.Slow(r); testNutanix(r, p) })
	}
	s.run(t, "PrismUpgradeAndA404Proxy", testPrismUpgrade)
	s.run(t, "MixedCluster", testMixedCluster)
	for _, provider := range []string{"ibm", "harvester", "kubevirt", "proxmox"} {
		s.run(t, "Chart/"+provider, func(r *run) { testChart(r, provider) })
	}
	s.run(t, "Chart/LeastPrivilege", testLeastPrivilege)
	s.run(t, "KubeVirtWithLoadBalancersAlone", testLoadBalancersAlone)
	s.run(t, "NoJobIsDropped", testNoJobIsDropped)
	s.run(t, "AnEditedConfigEndsTheProcess", testEditedConfig)
	t.Run("Image", func(t *testing.T) {
		image := (&run{T: t}).unpack(packImage(t, s.binary), runtime.GOARCH)
		for name, test := range stockDeployments {
			s.run(t, name, func(r *run) { test(r, image.clone(r.T)) })
		}
	})
	s.run(t, "WrongConfigEndsTheProcess", testWrongConfig)
	s.run(t, "ManifestCanScheduleOnANewCluster", testManifest)
}

func testVSphere(r *run, credentials string) {
	vcenter, err := vspheretest.NewServer(vspheretest.Options{})
	config := r.serve(vcenter, err)
	nodes := []instances.Node{r.register(vcenter, "witness"), r.register(vcenter, "stopped"), r.register(vcenter, "destroyed")}
	must(r.T, r.cluster.Add(r.Context(), instances.Node{Name: "edge", ProviderID: "byoh://edge"}))
	_, sessions := vcenter.Logins()
	port := freePort(r)
	r.install("provider=vsphere", credentials)
	r.start("--cloud-config="+config, "--node-labels=example.com/site=lab",
		"--bind-address=127.0.0.1", "--secure-port="+port, "--authorization-always-allow-paths=/metrics",
		"--authentication-kubeconfig="+r.kubeconfig, "--authorization-kubeconfig="+r.kubeconfig)

	r.wantInitialized(nodes...)
	r.await("witness", func(n *corev1.Node) bool {
		return n.Labels["example.com/site"] == "lab" && n.Annotations["providerkit/labels.v1"] != ""
	})
	r.endure(vcenter, instancestest.Unavailable, "destroyed", func() {})

	must(r.T, vcenter.StopVM("stopped"))
	r.setReady("stopped", false)
	r.await("stopped", ccmtest.ShutDown)
	must(r.T, vcenter.DestroyVM("destroyed"))
	r.await("destroyed", ccmtest.Deleted)
	r.wantPresent("witness", "stopped", "edge")

	r.eventually("our event", func() bool {
		events, err := r.Client.CoreV1().Events("").List(r.Context(), metav1.ListOptions{FieldSelector: "reason=ConfirmingAbsence"})
		return err == nil && len(events.Items) > 0
	})
	if metrics := scrape(r, port); !strings.Contains(metrics, `providerkit_node_deletions_total{action="allowed"}`) {
		r.Errorf("/metrics lacks the deletion: %.200s", metrics)
	}
	r.stop()
	if _, open := vcenter.Logins(); open != sessions {
		r.Errorf("%d sessions were left open", open-sessions)
	}
	if strings.Contains(r.output(), "edge") {
		r.Error("the foreign Node is in the log")
	}
}

func freePort(r *run) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(r.T, err)
	defer l.Close()
	return fmt.Sprint(l.Addr().(*net.TCPAddr).Port)
}

func scrape(r *run, port string) string {
	// The binary makes up its serving certificate.
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	resp, err := client.Get("https://127.0.0.1:" + port + "/metrics")
	must(r.T, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(r.T, err)
	return string(body)
}

// prism starts a Prism Central, and stores the Secret that its config file names.
func (r *run) prism(profile nutanixtest.Profile) (*nutanixtest.Server, string) {
	prism, err := nutanixtest.NewServer(nutanixtest.Options{Profile: profile})
	config := r.serve(prism, err)
	data, err := prism.Secret(r.Context(), nutanixtest.SecretNamespace, nutanixtest.SecretName)
	must(r.T, err)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: nutanixtest.SecretName}, Data: data}
	_, err = r.Client.CoreV1().Secrets(nutanixtest.SecretNamespace).Create(r.Context(), secret, metav1.CreateOptions{})
	must(r.T, err)
	return prism, config
}

func testNutanix(r *run, profile nutanixtest.Profile) {
	prism, config := r.prism(profile)
	n := r.register(prism, "node")
	r.install("provider=nutanix")
	r.start("--cloud-config=" + config)
	r.wantInitialized(n)

	// The taint shows that the lifecycle controller has found the VM, where the stock CCM deleted the Node.
	must(r.T, prism.StopVM("node"))
	r.setReady("node", false)
	r.await("node", func(n *corev1.Node) bool { return n == nil || ccmtest.ShutDown(n) })
	r.wantPresent("node")
}

func testPrismUpgrade(r *run) {
	prism, config := r.prism(nutanixtest.V3Only)
	first := r.register(prism, "first")
	r.install("provider=nutanix")
	r.start("--cloud-config="+config, "--unwitnessed-delay=1ms")
	r.wantInitialized(first)
	r.endure(prism, instancestest.RouteNotFound, "first", func() {})

	must(r.T, prism.Upgrade(nutanixtest.V4Only))
	r.wantInitialized(r.register(prism, "second"))
	r.wantPresent("first")
}

func testMixedCluster(r *run) {
	vcenter, err := vspheretest.NewServer(vspheretest.Options{})
	file := "version: 1\nplatforms:\n- {provider: vsphere, config: " + r.serve(vcenter, err) + "}\n"
	prism, config := r.prism(nutanixtest.PC73)
	file += "- {provider: nutanix, config: " + config + "}\n"
	ibm, err := powervstest.NewServer(powervstest.Options{})
	file += "- {provider: ibm, config: " + r.serve(ibm, err) + "}\n"
	harvester, config := r.hostByChart("harvester")
	file += "- {provider: harvester, config: " + config + "}\n"
	path := filepath.Join(r.TempDir(), "platforms.yaml")
	must(r.T, os.WriteFile(path, []byte(file), 0o600))

	platforms := []server{vcenter, prism, ibm, harvester}
	names := []string{"vsphere", "nutanix", "powervs", "harvester"}
	var nodes []instances.Node
	for i, p := range platforms {
		nodes = append(nodes, r.register(p, names[i]))
	}
	must(r.T, r.cluster.Add(r.Context(), instances.Node{Name: "edge", ProviderID: "metal3://a/b/c"}))
	r.install("provider=providerkit", "platforms={vsphere,nutanix,ibm,harvester}")
	r.start("--cloud-config="+path, "--platform-wait=300ms")
	r.wantInitialized(nodes...)

	for i, down := range platforms {
		fault := []instancestest.Fault{instancestest.Hang, instancestest.ClosedConnection}[i%2]
		r.endure(down, fault, names[i], func() {
			// Another platform's Node comes and goes meanwhile.
			up, name := platforms[(i+1)%len(platforms)], "while-"+names[i]+"-is-down"
			r.wantInitialized(r.register(up, name))
			must(r.T, up.DestroyVM(name))
			r.setReady(name, false)
			r.await(name, ccmtest.Deleted)
		})
		r.setReady(names[i], true)
	}
	r.wantPresent(append(names, "edge")...)
}

func testWrongConfig(r *run) {
	r.install("provider=ibm")
	path := filepath.Join(r.TempDir(), "cloud.conf")
	r.write(path, "[global]\nversion = 1.1.0\n")
	r.refused([]string{"--cloud-config=" + path}, "Error: "+path, "powerVS")
	r.refused([]string{"--cloud-config=" + path, "--cloud-provider="}, "set --cloud-provider")
	if out := r.refused([]string{"--v=2", "--cloud-config=global:\n  password: hunter2"}, "--cloud-config: want the path"); strings.Contains(out, "hunter2") {
		r.Errorf("the password is in the log:\n%s", out)
	}
}

func testManifest(r *run) {
	manifest := r.read(filepath.Join(testenv.Root(), "examples/ccm/manifest.yaml"))
	if fresh := output(r.T, filepath.Join(testenv.Root(), "hack/manifest.sh")); fresh != manifest {
		r.Error("examples/ccm/manifest.yaml is not the chart's output; run `make generate`")
	}
	r.apply(r.Server, manifest)
	ds, err := r.Client.AppsV1().DaemonSets(namespace).Get(r.Context(), "cloud-controller-manager", metav1.GetOptions{})
	must(r.T, err)
	pod := ds.Spec.Template.Spec
	if user := pod.SecurityContext.RunAsUser; user == nil || *user == 0 {
		r.Error("it runs as the image's user, root")
	}
	if !pod.HostNetwork {
		r.Error("it needs the Pod network")
	}
	for _, key := range []string{"node.cloudprovider.kubernetes.io/uninitialized", corev1.TaintNodeNotReady, "node-role.kubernetes.io/control-plane"} {
		if !slices.Contains(pod.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists}) {
			r.Errorf("it does not tolerate %s", key)
		}
	}
}
