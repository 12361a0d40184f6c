package cloudinit_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirtprovision"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/internal/e2e/guest"
	"github.com/providerkit/providerkit/internal/testenv"
	"github.com/providerkit/providerkit/internal/testenv/apiserver"
	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/netconfig"
)

func TestMain(m *testing.M) { os.Exit(apiserver.Main(m)) }

func TestAHarvesterVMAnswersOnItsAddressFromAPool(t *testing.T) {
	t.Parallel()
	for _, qemu := range []bool{false, true} {
		t.Run(fmt.Sprint("qemu=", qemu), func(t *testing.T) {
			if qemu {
				testenv.Slow(t)
			}
			n := lab(t)
			pool := ipam.NewPool(must(ipam.NewMemoryStore(ipam.Spec{Ranges: []ipam.Range{
				{Subnet: prefix("10.0.0.0/24"), Start: addr("10.0.0.20"), Gateway: addr("10.0.0.1")},
			}})), ipam.Options{})
			lease := must(pool.Reserve(t.Context(), ipam.Request{Owner: ipam.Owner{Name: "default/worker-1"}}))
			vm, secret := provisionOnHarvester(t, cloudinit.Data{
				Bootstrap: []byte(join), Hostname: "worker-1", Network: netconfig.Static(lease.Address, lease.Gateway, addr("10.0.0.53")),
			})

			// KubeVirt makes up a MAC for a NIC that has none.
			m, spec := machine(guest.Debian13Netplan, 0), vm.Spec.Template.Spec
			m.QEMU, m.NICs[0].MAC = qemu, cmp.Or(spec.Domain.Devices.Interfaces[0].MacAddress, m.NICs[0].MAC)
			g := n.Boot(m, guest.KubeVirt(secret, cmp.Or(spec.Hostname, vm.Name)))
			n.Run("ping -c1 -W5 " + lease.Address.Addr().String())
			g.Expect(kubeadmLog, `\Aname: 'worker-1'\njoined\z`)
			if qemu {
				g.Expect("dmesg; cat /run/cloud-init/result.json", `enp1s0: renamed from eth0`, `seed=/dev/vda`)
			}
		})
	}
}

// provisionOnHarvester returns the VM that kubevirtprovision makes, and the data of its Secret.
func provisionOnHarvester(t *testing.T, data cloudinit.Data) (vm virtv1.VirtualMachine, secret map[string][]byte) {
	host := must(kubevirttest.NewServer(kubevirttest.Options{APIServer: apiserver.Shared(t).Config}))
	t.Cleanup(host.Close)
	harvester := must(kubevirttest.NewHarvester(host))
	vms := must(kubevirtprovision.New(harvester.Config(), harvester.Spec()))
	m := provision.Machine{Name: "vm-7", Owner: "prod/default/worker-1", BootData: func(context.Context) (cloudinit.Data, error) { return data, nil }}
	for range 4 {
		m.ProviderID = must(vms.Ensure(t.Context(), m)).ProviderID
		must(0, harvester.Settle())
	}
	object := must(harvester.Config().Client.Resource(virtv1.GroupVersion.WithResource("virtualmachines")).Namespace(host.Namespace()).Get(t.Context(), m.Name, metav1.GetOptions{}))
	must(0, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &vm))

	secrets := kubernetes.NewForConfigOrDie(host.Admin()).CoreV1().Secrets(host.Namespace())
	secret = map[string][]byte{}
	for _, volume := range vm.Spec.Template.Spec.Volumes {
		if source := volume.CloudInitNoCloud; source != nil {
			secret["userdata"] = must(secrets.Get(t.Context(), source.UserDataSecretRef.Name, metav1.GetOptions{})).Data["userdata"]
			secret["networkdata"] = must(secrets.Get(t.Context(), source.NetworkDataSecretRef.Name, metav1.GetOptions{})).Data["networkdata"]
		}
	}
	return vm, secret
}
