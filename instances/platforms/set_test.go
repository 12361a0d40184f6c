package platforms

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/internal/textfile"
)

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

type acmeBalancer struct{ cloudprovider.LoadBalancer }

func withAcme() Options {
	openers := DefaultOpeners()
	openers["acme"] = Opener{Pattern: regexp.MustCompile(`^acme:`), Open: func(path string, _ Options) (*Set, error) {
		driver := instancestest.NewFake(instances.Info{Name: "acme/" + filepath.Base(path)})
		return &Set{Drivers: []instances.Driver{driver}, LoadBalancer: acmeBalancer{}}, nil
	}}
	return Options{Openers: openers}
}

func TestAnOutsideDriverJoinsOnEqualTerms(t *testing.T) {
	if got := defaults(t, withAcme(), "--cloud-config="+write(t, "acme: {}")); got != "acme false" {
		t.Errorf("its file is taken for %s", got)
	}
	set, err := Open(several, write(t, "version: 1\nplatforms:\n- {provider: vsphere, config: east.conf}\n- {provider: acme, config: a, nodeSelector: site=a}"), withAcme())
	must(t, err)
	opts := ccm.Options{Inventory: instances.Options{Select: func(_ instances.Driver, n instances.Node) bool { return n.Name != "spared" }}}
	acme, site := set.Apply(&opts)[1], map[string]string{"site": "a"}
	if selects := opts.Inventory.Select; !selects(acme, instances.Node{Labels: site}) || selects(acme, instances.Node{}) || selects(acme, instances.Node{Name: "spared", Labels: site}) {
		t.Error("the file's selector and the caller's do not both apply")
	}
	if opts.LoadBalancer == nil {
		t.Error("its load balancers are lost")
	}
}

func TestOnlyOnePlatformServesLoadBalancers(t *testing.T) {
	for flags, served := range map[string]bool{"[]": false, "[--disable-load-balancers]": true} {
		set, err := Open(several, write(t, "version: 1\nplatforms:\n- {provider: acme, config: a}\n- {provider: acme, config: b, flags: "+flags+"}"), withAcme())
		must(t, err)
		if (set.LoadBalancer != nil) != served || (len(set.Remarks) == 0) != served {
			t.Errorf("%s: got %+v", flags, set)
		}
	}
}

func TestOnePlatformDoesNotTakeOverTheServicesOfAnothersOldController(t *testing.T) {
	nsxt := write(t, "global: {server: vc.invalid, user: u, password: p}\nloadBalancer: {size: SMALL}")
	set, err := Open(several, write(t, fmt.Sprintf("version: 1\nplatforms:\n- {provider: acme, config: a}\n- {provider: vsphere, config: %q}", nsxt)), withAcme())
	must(t, err)
	var opts ccm.Options
	if set.Apply(&opts); opts.LoadBalancer != nil || len(opts.Remarks) != 1 || opts.Remarks[0].Kind != instances.RemarkLoadBalancers {
		t.Errorf("got the balancer %v and %+v; want only NSX-T's remark", opts.LoadBalancer, opts.Remarks)
	}
}

func TestHarvesterAndKubeVirtOfferLoadBalancersByDefault(t *testing.T) {
	const host = "kubeconfig: ../kubevirt/testdata/harvester.kubeconfig\n"
	for _, c := range []struct{ provider, text, want string }{
		{"harvester", read(t, "../kubevirt/testdata/harvester.kubeconfig"), "1 true"},
		{"kubevirt", host, "1 true"},
		{"kubevirt", host + "loadBalancer: {enabled: false}", "1 false"},
		{"kubevirt", host + "instancesV2: {enabled: false}", "0 true"},
		{"kubevirt", host + "instancesV2: {enabled: false}\nloadBalancer: {enabled: false}", "no Nodes to be managed"},
		{"kubevirt", "kubeconfig: none\ninstancesV2: {enabled: false}", "no such file"},
		{"kubevirt", host + "infraLabels: {a b: c}", "infraLabels"},
	} {
		set, err := Open(c.provider, write(t, c.text), Options{})
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(len(set.Drivers), set.LoadBalancer != nil)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s; want %s", c.text, got, c.want)
		}
	}
}

func TestLoadBalancersAreNamedByTheFlagAsItIs(t *testing.T) {
	for name, want := range map[string]string{"dev": "dev-", "": "a-"} {
		var opts Options
		fs := pflag.NewFlagSet("", pflag.ContinueOnError)
		fs.String("cluster-name", name, "")
		must(t, opts.ApplyDefaults(fs))
		set, err := Open("harvester", "../kubevirt/testdata/harvester.kubeconfig", opts)
		must(t, err)
		if got := set.LoadBalancer.GetLoadBalancerName(t.Context(), name, &corev1.Service{}); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %s", name, got)
		}
	}
}

func TestKubeVirtsOwnControllerMayBeNamed(t *testing.T) {
	for listed, want := range map[string]string{
		"*": "[*] false", "*,-kubevirt_eps_controller": "[*] true", "service,kubevirt_eps_controller": "[service] false", "service": "[service] true",
	} {
		var opts Options
		fs := pflag.NewFlagSet("", pflag.ContinueOnError)
		left := fs.StringSlice("controllers", strings.Split(listed, ","), "")
		must(t, opts.ApplyDefaults(fs))
		if got := fmt.Sprint(*left, opts.noEndpointSlices); got != want {
			t.Errorf("%s: got %s; want %s", listed, got, want)
		}
	}
}

func TestRemarksOnEachPlatformsFile(t *testing.T) {
	const (
		ini  = "[Global]\nserver = vc.invalid\nuser = u\npassword = p\n"
		yml  = "global: {server: vc.invalid, user: u, password: p}\n"
		host = "kubeconfig: ../kubevirt/testdata/harvester.kubeconfig\n"
	)
	prism, ibm := read(t, "../nutanix/testdata/nutanix_config.json"), read(t, "../powervs/testdata/ibm-cloud.conf")
	kubeconfig, noVPC := read(t, "../kubevirt/testdata/harvester.kubeconfig"), strings.Replace(ibm, "demo-vpc", `""`, 1)
	for _, c := range []struct{ provider, text, want string }{
		{"vsphere", read(t, "../vsphere/testdata/vsphere.ini"), "LoadBalancers: [LoadBalancerClass] turns on NSX-T load balancers"},
		{"vsphere", read(t, "../vsphere/testdata/vsphere.yaml"), "LoadBalancers: loadBalancerClass turns on NSX-T load balancers"},
		{"vsphere", ini + "[LoadBalancer]\nsize = SMALL", "LoadBalancers: [LoadBalancer] size turns on NSX-T load balancers"},
		{"vsphere", yml + "loadBalancer: {tier1GatewayPath: /t1}", "LoadBalancers: loadBalancer.tier1GatewayPath turns on NSX-T load balancers"},
		{"vsphere", ini + "[Route]\nrouter-path = /t1", "Routes: [Route] router-path turns on NSX-T routes"},
		{"vsphere", yml + "route: {routerPath: /t1}", "Routes: route.routerPath turns on NSX-T routes"},
		{"vsphere", yml + "nsxt: {host: a}\nloadBalancer: {size: '', tcpAppProfileName: a}\nloadBalancerClass: {}\nroute:\nx-common: &c {a: b}", ""},
		{"vsphere", ini + "CLUSTER-ID = a\n[Workspace]\nfolder = a\n[NSXT]\nhost = a", ""},
		{"vsphere", ini + "thumbprnt = a", "UnknownKey: line 5: Global.thumbprnt is ignored; did you mean thumbprint?"},
		{"vsphere", ini + "[VirtualCenter \"a\"]\ncaFile = a", "UnknownKey: line 6: VirtualCenter.a.caFile is ignored; did you mean ca-file?"},
		{"vsphere", ini + "[Label]\nzone = a\nregion = b", "UnknownKey: line 5: Label is ignored; did you mean labels?"},
		{"vsphere", ini + "aHVudGVyMg==", "UnknownKey: line 5: text that is no known key is ignored"},
		{"vsphere", yml + "vcenter: {a: {secretname: a}}", "UnknownKey: line 2: vcenter.a.secretname is ignored; did you mean secretName?"},
		{"vsphere", yml + "vcenter: {a: {password: half,hunter2}}", "UnknownKey: line 2: text that is no known key is ignored"},
		{"vsphere", yml + "zone: a", "UnknownKey: line 2: zone is not a known key there, and is ignored"},
		{"nutanix", prism, ""},
		{"nutanix", strings.Replace(prism, "{", "{\t\"IGNOREDNODEIPS\": [],\t\"ignoredNodeIP\": [],", 1), "UnknownKey: line 1: ignoredNodeIP is ignored; did you mean ignoredNodeIPs?"},
		{"ibm", ibm, "LoadBalancers: [provider] g2VpcName turns on IBM's VPC load balancers"},
		{"ibm", noVPC, ""},
		{"ibm", "[provider]\niamEndpointOveride = a\n" + noVPC, "UnknownKey: line 2: provider.iamEndpointOveride is ignored; did you mean iamEndpointOverride?"},
		{"harvester", kubeconfig, ""},
		{"harvester", strings.Replace(kubeconfig, "namespace", "namespce", 1), "UnknownKey: line 13: contexts.context.namespce is ignored; did you mean namespace?"},
		{"kubevirt", host + "infraLabels: {a: b}\nloadBalancer: {selectorless: true}", ""},
		{"kubevirt", host + "instancesv2: {enabled: false}", "UnknownKey: line 2: instancesv2 is ignored; did you mean instancesV2?"},
	} {
		for _, text := range []string{c.text, "\ufeff" + strings.ReplaceAll(c.text, "\n", "\r\n")} {
			path := write(t, text)
			set, err := Open(c.provider, path, Options{Environ: []string{"POD_NAMESPACE=a"}})
			must(t, err)
			var got []string
			for _, r := range set.Remarks {
				if got = append(got, fmt.Sprintf("%s: %s", r.Kind, r.Text)); r.File != path {
					t.Errorf("%+v names another file", r)
				}
			}
			if strings.Join(got, "\n") != c.want {
				t.Errorf("%s\ngot  %q\nwant %q", c.text, got, c.want)
			}
		}
	}
}

func TestWhichEditsTakeARestart(t *testing.T) {
	path := write(t, "version: 1\nplatforms:\n- {provider: vsphere, config: east.conf}\n- {provider: harvester, config: a}\n- {provider: kubevirt, config: kv}\n")
	in := func(name string) string { return filepath.Join(filepath.Dir(path), name) }
	save := func(name, text string) { must(t, os.WriteFile(in(name), []byte(text), 0o600)) }
	save("a", read(t, "../kubevirt/testdata/harvester.kubeconfig"))
	save("b", read(t, in("a")))
	save("kv", "kubeconfig: "+in("b"))
	set, err := Open(several, path, Options{})
	must(t, err)
	var opts ccm.Options
	set.Apply(&opts)
	for _, c := range []struct {
		file, from, to string
		want           bool
	}{
		{"mine.yaml", "east", "west", true},
		{"east.conf", "\n", "\n\n", true},
		{"east.conf", "\n", "\r\n", false},
		{"a", "example-token", "kubeconfig-u-1:new", false},
		{"a", "guests", "others", true},
		{"b", "example-token", "new", false},
		{"b", "6443", "443", true},
		{"kv", "kubeconfig", "namespace: a\nkubeconfig", true},
	} {
		was := read(t, in(c.file))
		if save(c.file, strings.Replace(was, c.from, c.to, 1)); opts.Edited() != c.want {
			t.Errorf("%+v: got %t", c, !c.want)
		}
		if must(t, os.Remove(in(c.file))); opts.Edited() {
			t.Errorf("the loss of %s is taken for an edit", c.file)
		}
		save(c.file, was)
	}
}

func TestConfigPastedInPlaceOfAPathIsNotQuoted(t *testing.T) {
	const config = "global:\n  user: u\n  password: hunter2\n"
	for _, text := range []string{config, strings.ReplaceAll(config, "\n", " "), "[Global] password=hunter2", `{"password":"hunter2"}`, base64.StdEncoding.EncodeToString([]byte("#???????????\n" + config))} {
		_, direct := Open("vsphere", text, Options{})
		_, listed := Open(several, write(t, fmt.Sprintf("version: 1\nplatforms:\n- {provider: vsphere, config: %q}", text)), Options{})
		for _, err := range []error{direct, listed} {
			if !errors.Is(err, textfile.ErrPasted) || strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), text) {
				t.Errorf("%q: got %v", text, err)
			}
		}
	}
	for _, path := range []string{"/etc/none/cloudconfigurationfile", "my files/site=a/vsphere.conf", `C:\none\vsphere.conf`} {
		if _, err := Open("vsphere", path, Options{}); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestProxmoxHasADriverForEachClusterAndFollowsMigrationsIfAsked(t *testing.T) {
	const clusters = "clusters: [{url: a.example, region: a, token_id: i, token_secret: s}, {url: b.example, region: b, token_id: i, token_secret: s}]\n"
	for text, want := range map[string]bool{clusters: false, clusters + "features: {force_update_labels: true}": true} {
		if set, err := Open("proxmox", write(t, text), Options{}); err != nil || len(set.Drivers) != 2 || set.SyncTopology != want {
			t.Errorf("%s: got %+v, %v", text, set, err)
		}
	}
}
