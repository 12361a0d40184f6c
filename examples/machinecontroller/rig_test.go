package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25/mo"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
	"github.com/providerkit/providerkit/internal/testenv"
	"github.com/providerkit/providerkit/internal/testenv/apiserver"
	"github.com/providerkit/providerkit/ipam"
)

const (
	patience = 4 * time.Minute
	template = "ubuntu"
)

// A stage is one API server, which is the management cluster, every workload cluster and Harvester,
// and a simulated vCenter. Each test leaves them as it found them.
type stage struct {
	*apiserver.Server
	admin      client.Client
	untyped    dynamic.Interface
	kubeconfig string       // an administrator's
	account    *rest.Config // the controller's, with the rights in config/controller.yaml

	vcenter   *vspheretest.Server
	host      *kubevirttest.Server
	harvester *kubevirttest.Harvester
	options   options
	platforms platforms
	worlds    int
}

func TestOnAPIServer(t *testing.T) {
	s := newStage(t)
	for _, platform := range []string{"vsphere", "harvester"} {
		for name, test := range map[string]func(*world){
			"KilledAtEachWriteUpAndDown":           killedAtEachWrite,
			"DeletedWhileTheControllerIsAway":      deletedWhileAway,
			"MovedWithNewUIDsAndNoStatus":          moved,
			"VanishedVMIsLostAndNotRemade":         vanished,
			"NamesakeIsLeftAloneUnlessItIsAdopted": namesake,
		} {
			s.run(t, platform+"/"+name, platform, test)
		}
	}
	s.run(t, "NodeGetsAnAdoptedProviderIDAsItIsSpelled", "harvester", adoptedByName)
	s.run(t, "PassThatCannotSeeTheVMKeepsNoWordOfIt", "harvester", blind)
	s.run(t, "PausedUpAndDown", "vsphere", pausedUpAndDown)
	s.run(t, "EachWaitIsNamedAndClearsItself", "vsphere", waits)
	s.run(t, "AddressFromAClaim", "vsphere", claimed)
	s.run(t, "NoPoolMeansDHCP", "harvester", dhcp)
	s.run(t, "CRDRefusesChangesThatWouldLeak", "vsphere", immutable)
	s.run(t, "SampleMakesRunningMachines", "vsphere", sample)
	s.run(t, "AdoptedAddressIsTakenOver", "vsphere", adoptedAddress)
	s.run(t, "AdoptedClaimIsTakenOver", "vsphere", adoptedClaim)
	s.run(t, "UnderClusterAPI", "vsphere", underClusterAPI)
	s.run(t, "Etcd", "vsphere", etcdMembers)
	s.run(t, "TwentyMachinesAgreeWithTheCCM", "vsphere", func(w *world) { twentyMachines(w, testenv.Build(w, "examples/ccm")) })
}

func newStage(t *testing.T) *stage {
	ctrl.SetLogger(logr.Discard())
	own := filepath.Join(testenv.Root(), "internal/e2e/ipam/testdata")
	crds := []string{filepath.Join(own, "claim-crds.yaml"), filepath.Join(own, "ippool-crd.yaml")}
	if real, ok := testenv.Corpus("crds"); ok {
		crds, _ = filepath.Glob(filepath.Join(real, "[il]*.yaml")) // ipam and loadbalancer
	}
	crds = append(crds, testenv.Tool(t, "cluster-api/crds"))
	s := &stage{Server: apiserver.Start(t, append(crds, "config/crd.yaml")...)}
	scheme, err := newScheme()
	must(t, err)
	must(t, corev1.AddToScheme(scheme))
	s.admin, err = client.New(s.Config, client.Options{Scheme: scheme})
	must(t, err)
	s.untyped, s.kubeconfig = dynamic.NewForConfigOrDie(s.Config), s.Kubeconfig(t, "admin", "system:masters")

	for _, o := range readObjects(t, "config/controller.yaml") {
		must(t, s.admin.Create(t.Context(), o, client.FieldValidation("Strict")))
	}
	token, err := s.Client.CoreV1().ServiceAccounts("kitmachine-system").CreateToken(t.Context(), "controller", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(t, err)
	s.account = rest.AnonymousClientConfig(s.Config)
	s.account.BearerToken = token.Status.Token

	s.host, err = kubevirttest.NewServer(kubevirttest.Options{APIServer: s.Config})
	must(t, err)
	t.Cleanup(s.host.Close)
	s.harvester, err = kubevirttest.NewHarvester(s.host)
	must(t, err)
	must(t, s.host.Grant(rbacv1.PolicyRule{APIGroups: []string{"loadbalancer.harvesterhci.io"}, Resources: []string{"ippools"}, Verbs: []string{"get", "patch"}}))

	s.options = parse(t, "--installation=lab", "--poll=500ms", "--leader-elect-namespace=kitmachine-system")
	s.options.harvesterConfig, err = s.host.WriteConfig(t.TempDir())
	must(t, err)
	// The tester's own settings must not redirect the driver.
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "VSPHERE_") || strings.HasPrefix(name, "VCENTER_") {
			t.Setenv(name, "")
			must(t, os.Unsetenv(name))
		}
	}
	return s
}

// connect opens the platforms for one test. Each gets a new vCenter: the simulator never forgets a
// finished task, and a pass that looks for a running clone has to read them all.
func (s *stage) connect(t *testing.T, platform string) {
	var err error
	if s.vcenter, s.options.vsphereConfig = nil, ""; platform == "vsphere" {
		s.vcenter, err = vspheretest.NewServer(vspheretest.Options{Clusters: 1})
		must(t, err)
		t.Cleanup(s.vcenter.Close)
		must(t, s.vcenter.AddTemplate(template))
		s.options.vsphereConfig, err = s.vcenter.WriteConfig(t.TempDir())
		must(t, err)
	}
	s.platforms, err = openPlatforms(s.options, s.Client)
	must(t, err)
	t.Cleanup(func() { must(t, s.platforms.close(context.Background())) })
}

func parse(t *testing.T, args ...string) (o options) {
	fs := flag.NewFlagSet("", flag.ContinueOnError)
	o.addFlags(fs)
	must(t, fs.Parse(args))
	return o
}

func readObjects(t *testing.T, path string) (all []*unstructured.Unstructured) {
	f, err := os.Open(path)
	must(t, err)
	defer f.Close()
	for decoder := yaml.NewYAMLToJSONDecoder(bufio.NewReader(f)); ; {
		o := &unstructured.Unstructured{}
		err := decoder.Decode(o)
		if errors.Is(err, io.EOF) {
			return all
		}
		must(t, err)
		all = append(all, o)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls until try returns nil.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	var last error
	if wait.PollUntilContextTimeout(t.Context(), 200*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		last = try()
		return last == nil, nil
	}) != nil {
		t.Fatal(last)
	}
}

// settle lets a platform catch up: tasks end, and guests boot.
func (s *stage) settle(platform string) error {
	if platform == "harvester" {
		return s.harvester.Settle()
	}
	s.vcenter.AwaitTasks()
	s.vcenter.BootGuests()
	return nil
}

// objects lists all that a platform holds for machines: VMs, and on Harvester VMIs, PVCs and Secrets.
func (s *stage) objects(t *testing.T, platform string) (all []string) {
	t.Helper()
	if platform == "harvester" {
		all, err := s.harvester.Objects("")
		must(t, err)
		return all
	}
	ctx, c := context.Background(), s.vcenter.Client()
	v, err := view.NewManager(c).CreateContainerView(ctx, c.ServiceContent.RootFolder, []string{"VirtualMachine"}, true)
	must(t, err)
	var vms []mo.VirtualMachine
	s.vcenter.AwaitTasks()
	must(t, errors.Join(v.Retrieve(ctx, []string{"VirtualMachine"}, []string{"name"}, &vms), v.Destroy(ctx)))
	for _, vm := range vms {
		if vm.Name != template {
			all = append(all, "VirtualMachine "+vm.Name)
		}
	}
	slices.Sort(all)
	return all
}

// subnet is the nth pool's addresses.
func subnet(n int) ipam.Spec {
	prefix := netip.MustParsePrefix(fmt.Sprintf("10.0.%d.0/24", n))
	return ipam.Spec{Ranges: []ipam.Range{{Subnet: prefix, Gateway: prefix.Addr().Next()}}}
}
