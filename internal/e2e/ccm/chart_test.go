package ccm_test

import (
	"maps"
	"net/netip"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/providerkit/providerkit/instances/kube"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
	"github.com/providerkit/providerkit/instances/platforms"
	"github.com/providerkit/providerkit/instances/powervs/powervstest"
	"github.com/providerkit/providerkit/instances/proxmox/proxmoxtest"
	"github.com/providerkit/providerkit/internal/testenv"
)

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = testenv.Root(), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return string(out)
}

func template(release, namespace string, values ...string) []string {
	return []string{"template", release, filepath.Join(testenv.Root(), "examples/ccm/chart"), "-n", namespace, "--set", strings.Join(values, ",")}
}

// install applies the chart. From then on the binary runs under its roles, and with its arguments.
func (r *run) install(values ...string) {
	name := r.newAccount()
	r.apply(r.Server, output(r.T, testenv.Tool(r, "bin/helm"), template(name, namespace, append(values, "name="+name)...)...))
	ds, err := r.Client.AppsV1().DaemonSets(namespace).Get(r.Context(), name, metav1.GetOptions{})
	must(r.T, err)
	r.pod = ds.Spec.Template.Spec
	r.runAs(r.pod.ServiceAccountName)
}

func (r *run) newHost(scheme string) (*kubevirttest.Server, string) {
	host, err := kubevirttest.NewServer(kubevirttest.Options{APIServer: r.host.Config, Scheme: scheme})
	return host, r.serve(host, err)
}

// hostByChart returns a Harvester or KubeVirt, and a config file that reaches it by the chart's host account.
func (r *run) hostByChart(scheme string, values ...string) (*kubevirttest.Server, string) {
	host, config := r.newHost(scheme)
	r.apply(r.host, output(r.T, testenv.Tool(r, "bin/helm"), template("ccm", host.Namespace(), append(values, "provider="+scheme, "hostAccount=true", "name=ccm")...)...))
	r.eventually("the host's role", func() bool {
		return r.may(r.host, host.Namespace()+":ccm", authorizationv1.ResourceAttributes{Verb: "list", Group: "kubevirt.io", Resource: "virtualmachines", Namespace: host.Namespace()})
	})
	path := filepath.Join(filepath.Dir(config), scheme+".kubeconfig")
	kubeconfig, err := clientcmd.LoadFromFile(path)
	must(r.T, err)
	kubeconfig.AuthInfos[kubevirttest.Account].Token = r.token(r.host, host.Namespace(), "ccm")
	must(r.T, clientcmd.WriteToFile(*kubeconfig, path))
	return host, config
}

// testChart is for the platforms that no other test installs alone.
func testChart(r *run, provider string) {
	var (
		platform server
		host     *kubevirttest.Server
		config   string
		args     []string
	)
	switch provider {
	case "ibm":
		ibm, err := powervstest.NewServer(powervstest.Options{})
		platform, config = ibm, r.serve(ibm, err)
	case "proxmox":
		pve, err := proxmoxtest.NewServer(proxmoxtest.Options{TLS: true})
		platform, config = pve, r.serve(pve, err)
	case "harvester":
		host, config = r.hostByChart(provider)
		platform, args = host, []string{"--management-network=vlan1", "--node-ip-cidr=192.0.2.0/24"}
	case "kubevirt":
		host, config = r.hostByChart(provider, "endpointSlices=true")
		platform = host
		r.write(config, r.read(config)+"loadBalancer: {selectorless: true, enableEPSController: true}\n")
	}
	n := r.register(platform, "node")
	r.install("provider="+provider, "clusterName=guest", "endpointSlices=true")
	r.start(append(args, "--cloud-config="+config)...)
	r.wantInitialized(n)

	moved := netip.MustParseAddr("192.0.2.200")
	must(r.T, platform.SetIPs("node", moved))
	patch := []byte(`{"metadata":{"annotations":null}}`) // the kubelet's node IP
	_, err := r.Client.CoreV1().Nodes().Patch(r.Context(), "node", types.MergePatchType, patch, metav1.PatchOptions{})
	must(r.T, err)
	r.await("node", func(n *corev1.Node) bool { return kube.Node(n).Addresses[0].IP == moved })
	if host != nil {
		r.wantLoadBalancers(provider, host, "guest")
	}
	r.stop()
}

func testLeastPrivilege(r *run) {
	type right = authorizationv1.ResourceAttributes
	secret := func(name string) right { return right{Verb: "get", Resource: "secrets", Name: name} }
	never := []right{
		{Verb: "create", Resource: "serviceaccounts", Subresource: "token", Name: "node-controller"},
		{Verb: "update", Resource: "configmaps", Name: "coredns"},
		{Verb: "update", Group: "coordination.k8s.io", Resource: "leases", Name: "kube-scheduler"},
		{Verb: "list", Resource: "secrets"}, secret("other"),
	}
	for values, denied := range map[string][]right{
		"provider=vsphere,skipNodeDeletion=true": {secret("nutanix-creds"), {Verb: "patch", Resource: "services"}, {Verb: "delete", Resource: "nodes"}},
		"provider=nutanix,secrets={mine}":        {secret("nutanix-creds")},
		"provider=harvester":                     {secret("vsphere-cloud-secret"), {Verb: "delete", Resource: "services"}},
		"provider=harvester,loadBalancers=false": {{Verb: "list", Resource: "services"}, {Verb: "create", Resource: "configmaps"}},
	} {
		r.install(values)
		for _, what := range slices.Concat(never, denied) {
			if what.Namespace = namespace; r.may(r.Server, namespace+":"+r.account, what) {
				r.Errorf("with %s it may %s %s %s", values, what.Verb, what.Resource, what.Name)
			}
		}
	}
}

func TestChartHasEveryPlatformAndRefusesWrongValues(t *testing.T) {
	helm := testenv.Tool(t, "bin/helm")
	all := strings.Join(slices.Collect(maps.Keys(platforms.DefaultOpeners())), ",")
	output(t, helm, template("ccm", namespace, "provider=providerkit", "platforms={"+all+"}")...)
	for values, want := range map[string]string{
		"name=a":                           "provider",
		"provider=aws":                     "provider",
		"provider=providerkit":             "platforms",
		"provider=ibm,loadBalancer=false":  "loadBalancer",
		"provider=ibm,skipNodeDeletion=no": "skipNodeDeletion",
		"provider=ibm,hostAccount=true":    "hostAccount",
	} {
		if out, err := exec.Command(helm, template("ccm", namespace, values)...).CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: got %v\n%s", values, err, out)
		}
	}
}
