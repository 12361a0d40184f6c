package kubevirtprovision_test

import (
	"encoding/base64"
	"fmt"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirtprovision"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
)

// explain also checks what must hold of every explanation.
func (r *rig) explain() kubevirtprovision.Explanation {
	r.t.Helper()
	x, err := kubevirtprovision.Explain(r.t.Context(), r.cfg, "web")
	r.must(err)
	for _, f := range x.Findings {
		if f.Object == "" || f.Cause == "" || f.Fix == "" || strings.Contains(f.String(), token) {
			r.t.Errorf("a finding lacks a part, or quotes a secret: %+v", f)
		}
	}
	return x
}

func (r *rig) wantFindings(want ...string) kubevirtprovision.Explanation {
	r.t.Helper()
	x := r.explain()
	var got []string
	for _, f := range x.Findings {
		got = append(got, map[bool]string{true: "warning "}[f.Warning]+f.Reason)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.t.Errorf("got %q, want %q: %v", got, want, x.Findings)
	}
	return x
}

// asReader makes r.cfg that of an account with only a CCM's rights, and returns the Server that grants it more.
func (r *rig) asReader() *kubevirttest.Server {
	reader, err := kubevirttest.NewServer(kubevirttest.Options{APIServer: r.Admin()})
	r.must(err)
	r.t.Cleanup(reader.Close)
	r.impersonate("system:serviceaccount:" + reader.Namespace() + ":" + kubevirttest.Account)
	return reader
}

func (r *rig) impersonate(user string) {
	config := r.Admin()
	config.Impersonate = rest.ImpersonationConfig{UserName: user}
	r.cfg.Client = dynamic.NewForConfigOrDie(config)
}

func notChecked(x kubevirtprovision.Explanation) (kinds []string) {
	for _, n := range x.NotChecked {
		kinds = append(kinds, strings.Fields(n.Object)[0])
	}
	return kinds
}

func blankDiskFirst(r *rig) {
	r.spec.Disks = []kubevirtprovision.Disk{{Size: size}, r.spec.Disks[0]}
}

var explainTests = map[string]func(*rig){
	"a healthy VM gives no finding, ours or not": func(r *rig) {
		r.boot.Network = staticNetwork()
		blankDiskFirst(r)
		r.up()
		x := r.wantFindings()
		r.equal([]string{x.BootOrder[0], x.Addresses[0].IP.String(), x.Instance.Name}, []string{"disk-1", "192.0.2.10", "web"})
		r.down()
		r.wantFindings("VMNotFound")
		r.adopt()
		x = r.wantFindings()
		r.equal(x.BootOrder, []string{"disk-0", "cloudinitdisk"})
		r.equal(len(x.NotChecked), 0)
	},
	"what cannot be read is not checked, and get is enough": func(r *rig) {
		r.adopt()
		r.remove(secrets, "web-cloud-init")
		r.impersonate("nobody")
		r.equal(notChecked(r.wantFindings()), []string{"VirtualMachine"})
		reader := r.asReader()
		r.equal(notChecked(r.wantFindings()), []string{"Secret", "PersistentVolumeClaim", "NetworkAttachmentDefinition"})
		r.must(reader.Grant(rbacv1.PolicyRule{
			APIGroups: []string{"", networks.Group}, Resources: []string{secrets.Resource, pvcs.Resource, networks.Resource}, Verbs: []string{"get"},
		}))
		r.equal(notChecked(r.wantFindings("warning SecretNotFound")), []string(nil))
	},
	"an unread VMI is not taken for a stopped VM": func(r *rig) {
		r.up()
		r.Faults().FailOnce(instancestest.RouteNotFound, 2)
		r.equal(notChecked(r.wantFindings()), []string{"VirtualMachineInstance"})
		r.Faults().FailOnce(instancestest.RouteNotFound, 1)
		_, err := kubevirtprovision.Explain(r.t.Context(), r.cfg, "web")
		r.equal(err != nil, true)
	},
	"a blank disk that boots first": func(r *rig) {
		blankDiskFirst(r)
		r.spec.Disks[0].BootOrder, r.spec.Disks[1].BootOrder = 1, 2
		r.up()
		r.equal(r.wantFindings("warning BootOrder").BootOrder, []string{"disk-0", "disk-1"})
		r.patch(vmis, "web", `{"spec": {"domain": {"devices": {"disks": [{"name": "disk-0"}, {"name": "disk-1"}]}}}}`)
		r.equal(r.wantFindings("BootOrder").Findings[0].Command, "kubectl -n "+r.Namespace()+" edit vm web")
		r.patch(vmis, "web", `{"spec": {"domain": {"devices": {"disks": [{"name": "disk-0"}, {"name": "disk-1", "cdrom": {}}]}}}}`)
		r.wantFindings()
	},
	"a bridge keeps external DHCP away only where the pod has an address": func(r *rig) {
		r.up()
		r.wantFindings()
		r.patch(networks, "vlan1", `{"spec": {"config": "{\"plugins\": [{\"ipam\": {\"type\": \"whereabouts\"}}]}"}}`)
		r.wantFindings("warning BridgeDHCP")
		r.down()
		r.machine.ProviderID, r.boot.Network = "", staticNetwork()
		r.up()
		r.wantFindings()
	},
	"the Secret is linted, and not quoted": func(r *rig) {
		r.up()
		set := func(data string) { r.patch(secrets, "web-cloud-init", `{"data": null, "stringData": `+data+`}`) }
		set(`{"userdata": "#cloud-config\npassword: [` + token + `\n"}`)
		r.equal(r.wantFindings("CloudInit").Findings[0].Object, "Secret "+r.Namespace()+"/web-cloud-init")
		set(`{"userData": "#cloud-config\npassword: ` + token + `\n"}`)
		r.wantFindings("warning CloudInit")
		set(`{"other": "` + token + `"}`)
		r.wantFindings("CloudInit")
		set(`{"userdata": "#cloud-config\n{}\n", "networkdata": "version: 2"}`)
		r.equal(strings.Contains(r.wantFindings("CloudInit").Findings[0].Fix, "networkDataSecretRef"), true)
	},
	"a bare VMI's inline data is linted": func(r *rig) {
		_, err := r.Add(kubevirttest.VM{Name: "web", Standalone: true, Edit: func(vmi *virtv1.VirtualMachineInstance) {
			vmi.Spec.Networks = []virtv1.Network{*virtv1.DefaultPodNetwork()}
			vmi.Spec.Domain.Devices.Interfaces = []virtv1.Interface{*virtv1.DefaultBridgeNetworkInterface()}
			vmi.Spec.Volumes = []virtv1.Volume{{Name: "boot", VolumeSource: virtv1.VolumeSource{CloudInitNoCloud: &virtv1.CloudInitNoCloudSource{
				UserDataBase64: base64.StdEncoding.EncodeToString([]byte("password: " + token)), NetworkDataBase64: token,
			}}}}
		}})
		r.must(err)
		r.wantFindings("WaitingForAddresses", "warning BridgeDHCP", "CloudInit", "CloudInit")
	},
	"paused, and being deleted": func(r *rig) {
		r.up()
		r.patch(vmis, "web", `{"status": {"conditions": [{"type": "Paused", "status": "True"}]}}`)
		r.wantFindings("Paused")
		r.remove(vms, "web")
		r.wantFindings("BeingDeleted")
	},
}
