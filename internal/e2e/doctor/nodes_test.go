package doctor_test

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm/ccmtest"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
	"github.com/providerkit/providerkit/netconfig"
)

// patient keeps a loaded machine from looking like an outage, and lets new Nodes be judged.
var patient = []string{"--platform-timeout=2m", "--min-node-age=1ms"}

func (r *rig) vsphere() (s *vspheretest.Server, config string) {
	s, err := vspheretest.NewServer(vspheretest.Options{})
	must(r, err)
	r.Cleanup(s.Close)
	s.SetPasswords(canary, canary)
	config, err = s.WriteConfig(r.TempDir())
	must(r, err)
	return s, config
}

func (r *rig) nutanix(profile nutanixtest.Profile) (s *nutanixtest.Server, config string) {
	s, err := nutanixtest.NewServer(nutanixtest.Options{Profile: profile})
	must(r, err)
	r.Cleanup(s.Close)
	s.SetPasswords(canary, canary)
	config, err = s.WriteConfig(r.TempDir())
	must(r, err)
	data, err := s.Secret(r.Context(), nutanixtest.SecretNamespace, nutanixtest.SecretName)
	must(r, err)
	r.apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: nutanix-creds, namespace: kube-system}, stringData: {credentials: %q}}`, data["credentials"]))
	return s, config
}

// node makes a VM at 192.0.2.host, and its Ready and initialised Node as edit leaves it.
func (r *rig) node(p instancestest.Platform, name string, host byte, edit func(*instances.Node)) instances.Node {
	ip := netip.AddrFrom4([4]byte{192, 0, 2, host})
	n, err := p.AddVM(name, ip, netip.MustParseAddr("169.254.0.9"))
	must(r, err)
	n.Ready, n.Initializing, n.NodeIPs = true, false, []netip.Addr{ip}
	n.Addresses = []netconfig.NodeAddress{{Role: netconfig.Internal, IP: ip}, {Role: netconfig.External, IP: ip}}
	if _, ok := p.(*vspheretest.Server); !ok {
		n.Addresses = n.Addresses[:1]
	}
	original := n
	if edit != nil {
		edit(&n)
	}
	node := ccmtest.NewNode(n)
	node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeHostName, Address: name})
	nodes := r.server.Client.CoreV1().Nodes()
	made, err := nodes.Create(r.Context(), node, metav1.CreateOptions{})
	must(r, err)
	r.Cleanup(func() { must(r, nodes.Delete(context.Background(), name, metav1.DeleteOptions{})) })
	// Admission adds the not-ready taint, and no controller is here to lift it.
	made.Spec.Taints = node.Spec.Taints
	_, err = nodes.Update(r.Context(), made, metav1.UpdateOptions{})
	must(r, err)
	return original
}

func (r *rig) machine(name, rest string) {
	r.apply(fmt.Sprintf(`{apiVersion: cluster.x-k8s.io/v1beta1, kind: Machine, metadata: {name: %s, namespace: default, labels: {%s: ""}}, %s}`, name, controlPlaneLabel, rest))
}

var nodeTests = map[string]func(*rig){
	"nodes: a healthy cluster, with the CCM's own command line": func(r *rig) {
		platform, config := r.vsphere()
		n := r.node(platform, "a", 1, nil)
		r.machine("a", fmt.Sprintf(`spec: {providerID: %q}`, n.ProviderID))
		r.controller("cloud-controller-manager", 1, 1, soundPod)
		args := with(patient, "--cloud-config="+config, "--v=2", "-v", "3", "--leader-elect", "--authentication_skip_lookup=true", "--node-labels=site=east")
		got := r.want(with([]string{"nodes"}, args...))
		r.wantText(got, "matched by providerID", "192.0.2.1 kept", "+ label site: east", "+ label topology.kubernetes.io/zone")
		r.wantEachRefusalSaid(with([]string{"nodes"}, args...))
		if _, open := platform.Logins(); open != 0 {
			r.Errorf("%d sessions were left open", open)
		}
	},

	"nodes: each fault is found, and nothing is written": func(r *rig) {
		platform, config := r.vsphere()
		r.node(platform, "well", 1, nil)
		r.node(platform, "tainted", 2, func(n *instances.Node) { n.ProviderID, n.Initializing = "", true })
		r.node(platform, "no-id", 3, func(n *instances.Node) { n.ProviderID = "" })
		r.node(platform, "gone", 4, func(n *instances.Node) { n.Ready = false })
		r.node(platform, "foreign", 5, func(n *instances.Node) { n.ProviderID = "aws:///i-1" })
		r.node(platform, "moved", 6, func(n *instances.Node) { n.NodeIPs = nil })
		r.node(platform, "mute", 7, func(n *instances.Node) { n.ProviderID, n.Initializing = "", true })
		near := r.node(platform, "near", 8, nil)
		must(r, platform.DestroyVM("gone"))
		// With one datacenter, any VM is a witness for a Node that no controller has seen.
		conf, err := os.ReadFile(config)
		must(r, err)
		conf = regexp.MustCompile(`(?m)^( +)server:`).ReplaceAll(conf, []byte("${1}datacenters: [DC0]\n${1}server:"))
		must(r, os.WriteFile(config, conf, 0o600))
		must(r, platform.SetIPs("moved", netip.MustParseAddr("192.0.2.66"), netip.MustParseAddr("fe80::1")))
		must(r, platform.SetIPs("mute"))
		r.machine("near", fmt.Sprintf(`spec: {providerID: "vsphere://%s"}`, strings.ToUpper(strings.TrimPrefix(near.ProviderID, "vsphere://"))))

		before := r.versions()
		args := with([]string{"nodes", "--cloud-provider=vsphere", "--cloud-config=" + config}, patient...)
		got := r.want(args, "Node tainted: InitTaintStuck", "Node no-id: ProviderIDMissing", "Node gone: WouldBeDeleted", "Node moved: WouldChange",
			"Node mute: VMNotReady", "Node mute: InitTaintStuck", "Node near: ProviderIDNearMiss")
		r.wantText(got, "matched by system UUID", "letter case", "fe80::1 dropped", "would be left to another provider", "- taint node.cloudprovider")
		if after := r.versions(); after != before {
			r.Errorf("the Nodes and events were\n%s\nand are\n%s", before, after)
		}

		r.paste(got, "ProviderIDMissing", corev1.SchemeGroupVersion.WithResource("nodes"))
		r.want(with(args, "no-id"))
		r.want(with(args, "gone", "--skip-node-deletion"), "Node gone: DeletionSkipped")
		r.wantUnchecked(with(args, "typo"), `no Node "typo"`)
		platform.Faults().Fail(instancestest.Unavailable)
		r.wantUnchecked(with(args, "gone", "well"), "503")
	},

	"nodes: Machines that were not seen were not compared": func(r *rig) {
		platform, config := r.vsphere()
		pair := func(name string) {
			_, err := r.hub.Client.CoreV1().Nodes().Patch(r.Context(), name, types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "prod"}}}`, clusterNameKey), metav1.PatchOptions{})
			must(r, err)
		}
		r.node(platform, "a", 1, nil)
		r.node(platform, "b", 2, nil)
		args := with([]string{"nodes", "--cloud-config=" + config}, patient...)
		r.wantUnchecked(with(args, "--management-context=hub", "-n", "typo"), "no Machine")
		pair("a")
		r.wantUnchecked(args, "--management-context")
		pair("b")
		r.wantText(r.want(args), "no providerID was compared")
	},

	"nodes: two platforms, and Machines in another cluster": func(r *rig) {
		workload := r.onPlain()
		vcenter, vsphereConfig := workload.vsphere()
		prism, nutanixConfig := workload.nutanix(nutanixtest.PC76)
		workload.node(vcenter, "v", 1, nil)
		n := workload.node(prism, "n", 2, nil)
		r.machine("m", fmt.Sprintf(`spec: {providerID: %q}`, strings.Replace(n.ProviderID, "://", ":///", 1)))
		config := filepath.Join(r.TempDir(), "platforms.yaml")
		must(r, os.WriteFile(config, fmt.Appendf(nil, "version: 1\nplatforms: [{provider: vsphere, config: %q}, {provider: nutanix, config: %q}]", vsphereConfig, nutanixConfig), 0o600))

		args := with([]string{"nodes", "--context=plain", "--cloud-provider=providerkit", "--cloud-config=" + config}, patient...)
		r.wantText(r.want(args), "v at vsphere/", "n at nutanix/")
		r.want(with(args, "--management-context=hub"), "Node n: ProviderIDNearMiss")
		r.wantUnchecked(with(args, "--management-context=nobody"), "forbidden")
		r.wantUnchecked(with(args, "--management-context=plain"), "does not serve")
		r.wantUnchecked(with(args, "--context=nobody"), "forbidden")
	},

	"nodes: the wrong provider is not called healthy": func(r *rig) {
		platform, config := r.vsphere()
		r.node(platform, "a", 1, func(n *instances.Node) { n.ProviderID = "aws:///i-1" })
		r.want([]string{"nodes", "--cloud-config=" + config}, "Provider vsphere: NoNodes")
	},
}

func (r *rig) versions() (all string) {
	nodes, err := r.server.Client.CoreV1().Nodes().List(r.Context(), metav1.ListOptions{})
	must(r, err)
	for _, n := range nodes.Items {
		all += n.Name + "@" + n.ResourceVersion + " "
	}
	events, err := r.server.Client.CoreV1().Events("").List(r.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=Node"})
	must(r, err)
	return fmt.Sprint(all, len(events.Items))
}
