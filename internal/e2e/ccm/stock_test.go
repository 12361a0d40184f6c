package ccm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
	"github.com/providerkit/providerkit/instances/powervs/powervstest"
	"github.com/providerkit/providerkit/instances/proxmox/proxmoxtest"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
	"github.com/providerkit/providerkit/internal/testenv/apiserver"
)

// Each runs the image with the command, arguments, user, mounts and role of a platform's own Deployment.
var stockDeployments = map[string]func(*run, *container){
	"vSphere": stockVSphere, "Nutanix": stockNutanix, "PowerVS": stockPowerVS, "Harvester": stockHarvester, "KubeVirt": stockKubeVirt,
	"Proxmox": stockProxmox,
	"Version": func(r *run, c *container) { c.wantVersion(r.T, runtime.GOARCH) },
}

// What vSphere's and PowerVS's roles share.
const commonRole = `
	events create,patch,update
	nodes *
	nodes/status patch
	services list,patch,update,watch
	services/status patch
	serviceaccounts create,get,list,watch,update
	persistentvolumes get,list,update,watch
	endpoints create,get,list,watch,update
	secrets get,list,watch
	leases.coordination.k8s.io create,get,list,watch,update`

// stockAccount makes an account with a ClusterRole, of lines "resource verbs [names]", and mounts its token.
func (r *run) stockAccount(c *container, role string) string {
	account := r.newAccount()
	var rules []string
	for line := range strings.Lines(strings.TrimSpace(role)) {
		fields := append(strings.Fields(line), "")
		resource, group, _ := strings.Cut(fields[0], ".")
		rules = append(rules, fmt.Sprintf(`{apiGroups: [%q], resources: [%s], verbs: [%s], resourceNames: [%s]}`, group, resource, strings.Replace(fields[1], "*", `"*"`, 1), fields[2]))
	}
	r.apply(r.Server, fmt.Sprintf(`
{apiVersion: v1, kind: ServiceAccount, metadata: {name: %[1]s, namespace: kube-system}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s}, rules: [%[2]s]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
 roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: ServiceAccount, name: %[1]s, namespace: kube-system}]}`, account, strings.Join(rules, ", ")))
	r.runAs(account)
	r.mountAccount(c, r.Server, namespace, account)
	return account
}

func (r *run) bindAuthenticationReader(on *apiserver.Server, namespace, account string) {
	r.apply(on, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[2]s, namespace: kube-system},
 roleRef: {kind: Role, name: extension-apiserver-authentication-reader}, subjects: [{kind: ServiceAccount, name: %[2]s, namespace: %[1]s}]}`, namespace, account))
}

// startStock adds only what keeps the metrics port on loopback, and the lease through a busy machine's pauses.
func (r *run) startStock(c *container, platform server, command string, user uint32, args string) {
	n := r.register(platform, "node")
	r.launch(c.command(r.T, command, user, append(strings.Fields(args),
		"--bind-address=127.0.0.1", "--secure-port="+freePort(r), "--leader-elect-lease-duration=3m", "--leader-elect-renew-deadline=2m")...))
	r.wantInitialized(n)
}

func stockVSphere(r *run, c *container) {
	vcenter, err := vspheretest.NewServer(vspheretest.Options{})
	r.mount(c, r.serve(vcenter, err), "/etc/cloud/vsphere.conf")
	r.bindAuthenticationReader(r.Server, namespace, r.stockAccount(c, commonRole))
	r.startStock(c, vcenter, "", 1001, "--cloud-provider=vsphere --v=2 --cloud-config=/etc/cloud/vsphere.conf")
}

func stockNutanix(r *run, c *container) {
	prism, config := r.prism(nutanixtest.PC73)
	r.mount(c, config, "/etc/cloud/nutanix_config.json")
	r.stockAccount(c, `
		secrets get,list,watch
		configmaps get,list,watch
		events create,patch,update
		nodes *
		nodes/status patch
		serviceaccounts create
		endpoints create,get,list,watch,update
		leases.coordination.k8s.io get,list,watch,create,update,patch,delete`)
	c.Config.Env = append(c.Config.Env, "POD_NAMESPACE="+namespace)
	r.startStock(c, prism, "", 0, "--leader-elect=true --cloud-config=/etc/cloud/nutanix_config.json")
}

func stockPowerVS(r *run, c *container) {
	ibm, err := powervstest.NewServer(powervstest.Options{})
	dir := r.mount(c, r.serve(ibm, err), "/etc/cloud/ibmpowervs.conf")
	config, key := filepath.Join(dir, "ibmpowervs.conf"), filepath.Join(dir, "ibmcloud_api_key")
	r.write(filepath.Join(c.root, "etc/ibm-secret/ibmcloud_api_key"), r.read(key))
	must(r.T, os.Remove(key))
	r.write(config, strings.Replace(r.read(config), "/etc/cloud/", "/etc/ibm-secret/", 1)+"clusterID = a\ng2VpcName = \"\"\nregion = \"\"\n[kubernetes]\nconfig-file = \"\"\n")
	r.bindAuthenticationReader(r.Server, namespace, r.stockAccount(c, commonRole+"\nserviceaccounts/token create node-controller,service-controller"))
	r.startStock(c, ibm, "", 0, "--v=2 --cloud-provider=ibm --cloud-config=/etc/cloud/ibmpowervs.conf --use-service-account-credentials=true")
}

func stockProxmox(r *run, c *container) {
	pve, err := proxmoxtest.NewServer(proxmoxtest.Options{TLS: true})
	r.mount(c, r.serve(pve, err), "/etc/proxmox/config.yaml")
	r.bindAuthenticationReader(r.Server, namespace, r.stockAccount(c, `
		leases.coordination.k8s.io get,create,update
		events create,patch,update
		nodes get,list,watch,update,patch,delete
		nodes/status patch
		serviceaccounts create,get
		serviceaccounts/token create`))
	r.startStock(c, pve, "", 10258, "--cloud-provider=proxmox --cloud-config=/etc/proxmox/config.yaml --controllers=cloud-node,cloud-node-lifecycle "+
		"--leader-elect-resource-name=cloud-controller-manager-proxmox --use-service-account-credentials")
}

func stockHarvester(r *run, c *container) {
	host, config := r.newHost("harvester")
	must(r.T, host.Grant(rbacv1.PolicyRule{
		APIGroups: []string{"loadbalancer.harvesterhci.io"}, Resources: []string{"loadbalancers"}, Verbs: []string{"get", "list", "watch", "create", "update", "delete"},
	}))
	// A file of the host's, for root alone.
	must(r.T, os.Chmod(filepath.Join(r.mount(c, config, "/etc/kubernetes/cloud-config"), "cloud-config"), 0o600))
	r.stockAccount(c, `
		services get,list,watch,create,update,patch
		nodes get,list,watch,create,update,patch
		events get,list,watch,create,update,patch
		services/status update,patch
		nodes/status update,patch
		configmaps get,list,watch,create,update
		leases.coordination.k8s.io get,create,update`)
	r.startStock(c, host, "harvester-cloud-provider", 0, "--cloud-config=/etc/kubernetes/cloud-config --cluster-name=guest")
	r.wantLoadBalancers("harvester", host, "guest")
	r.stop()
}

// KubeVirt's is a Pod of the host cluster, with an administrator's kubeconfig for the tenant.
func stockKubeVirt(r *run, c *container) {
	host, _ := r.newHost("kubevirt")
	must(r.T, host.Grant(rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"services"}, Verbs: []string{"*"}}))
	r.bindAuthenticationReader(r.host, host.Namespace(), kubevirttest.Account)
	r.mountAccount(c, r.host, host.Namespace(), kubevirttest.Account)
	r.write(filepath.Join(c.root, "etc/cloud/cloud-config"), "namespace: "+host.Namespace()+"\nloadBalancer:\n  creationPollInterval: 5\n")
	r.write(filepath.Join(c.root, "etc/kubernetes/kubeconfig/value"), r.read(r.Kubeconfig(r, "admin", "system:masters")))
	r.startStock(c, host, "/bin/kubevirt-cloud-controller-manager", 0,
		"--cloud-provider=kubevirt --cloud-config=/etc/cloud/cloud-config --kubeconfig=/etc/kubernetes/kubeconfig/value")
	r.wantLoadBalancers("kubevirt", host, "kubernetes")
	r.stop()
}
