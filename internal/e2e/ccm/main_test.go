package ccm_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
	"github.com/providerkit/providerkit/instances/powervs/powervstest"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

func TestBuiltBinary(t *testing.T) {
	s := newStage(t)
	s.run(t, "vSphere", func(r *run) { testVSphere(r, "--use-service-account-credentials=false") })
	s.run(t, "vSphereWithServiceAccountCredentials", func(r *run) { testVSphere(r, "--use-service-account-credentials=true") })
	for _, p := range []nutanixtest.Profile{nutanixtest.PC73OverAOS70, nutanixtest.HiddenFromV4, nutanixtest.OtherBIOSUUID} {
		s.run(t, "Nutanix/"+string(p), func(r *run) { testNutanix(r, p) })
	}
	s.run(t, "PrismUpgradeAndA404Proxy", testPrismUpgrade)
	s.run(t, "MixedCluster", testMixedCluster)
	s.run(t, "EachProviderByName", testEachProviderByName)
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
	r.start("--cloud-provider=vsphere", "--cloud-config="+config, credentials, "--node-labels=example.com/site=lab",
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
	r.start("--cloud-provider=nutanix", "--cloud-config="+config)
	r.wantInitialized(n)

	// The taint shows that the lifecycle controller has found the VM, where the peer deleted the Node.
	must(r.T, prism.StopVM("node"))
	r.setReady("node", false)
	r.await("node", func(n *corev1.Node) bool { return n == nil || ccmtest.ShutDown(n) })
	r.wantPresent("node")
}

func testPrismUpgrade(r *run) {
	prism, config := r.prism(nutanixtest.V3Only)
	first := r.register(prism, "first")
	r.start("--cloud-provider=nutanix", "--cloud-config="+config, "--unwitnessed-delay=1ms")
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
	harvester, err := kubevirttest.NewServer(kubevirttest.Options{APIServer: r.Config})
	file += "- {provider: harvester, config: " + r.serve(harvester, err) + "}\n"
	path := filepath.Join(r.TempDir(), "platforms.yaml")
	must(r.T, os.WriteFile(path, []byte(file), 0o600))

	platforms := []server{vcenter, prism, ibm, harvester}
	names := []string{"vsphere", "nutanix", "powervs", "harvester"}
	var nodes []instances.Node
	for i, p := range platforms {
		nodes = append(nodes, r.register(p, names[i]))
	}
	must(r.T, r.cluster.Add(r.Context(), instances.Node{Name: "edge", ProviderID: "metal3://a/b/c"}))
	r.start("--cloud-provider=providerkit", "--cloud-config="+path, "--platform-wait=1s")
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

func testEachProviderByName(r *run) {
	serves := func(s server, err error, name string, args ...string) {
		config := r.serve(s, err)
		n := r.register(s, name)
		r.start(append(args, "--cloud-config="+config, "--leader-elect=false")...)
		r.wantInitialized(n)

		moved := netip.MustParseAddr("192.0.2.200")
		must(r.T, s.SetIPs(name, moved))
		patch := []byte(`{"metadata":{"annotations":null}}`) // the kubelet's node IP
		_, err = r.Client.CoreV1().Nodes().Patch(r.Context(), name, "application/merge-patch+json", patch, metav1.PatchOptions{})
		must(r.T, err)
		r.await(name, func(n *corev1.Node) bool { return n.Status.Addresses[0].Address == moved.String() })
		r.stop()
	}
	ibm, err := powervstest.NewServer(powervstest.Options{})
	serves(ibm, err, "ibm", "--cloud-provider=ibm")
	// As Harvester's own chart starts it, with no --cloud-provider.
	harvester, err := kubevirttest.NewServer(kubevirttest.Options{APIServer: r.Config})
	serves(harvester, err, "harvester", "--management-network=vlan1", "--node-ip-cidr=192.0.2.0/24")
	kubevirt, err := kubevirttest.NewServer(kubevirttest.Options{APIServer: r.Config, Scheme: "kubevirt"})
	serves(kubevirt, err, "kubevirt", "--cloud-provider=kubevirt")
}

func testWrongConfig(r *run) {
	path := filepath.Join(r.TempDir(), "cloud.conf")
	must(r.T, os.WriteFile(path, []byte("[global]\nversion = 1.1.0\n"), 0o600))
	out, err := r.command("--cloud-provider=ibm", "--cloud-config="+path).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "Error: "+path) || !strings.Contains(string(out), "powerVS") {
		r.Errorf("got %v:\n%s", err, out)
	}
}

func testManifest(r *run) {
	ds, err := r.Client.AppsV1().DaemonSets(namespace).Get(r.Context(), "cloud-controller-manager", metav1.GetOptions{})
	must(r.T, err)
	pod := ds.Spec.Template.Spec
	if !pod.HostNetwork {
		r.Error("it needs the Pod network")
	}
	for _, key := range []string{"node.cloudprovider.kubernetes.io/uninitialized", corev1.TaintNodeNotReady, "node-role.kubernetes.io/control-plane"} {
		if !slices.Contains(pod.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists}) {
			r.Errorf("it does not tolerate %s", key)
		}
	}
}
