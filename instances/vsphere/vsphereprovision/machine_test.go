package vsphereprovision_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/instances/vsphere/vsphereprovision"
)

// A machine is a controller's object, with the status that its passes have left.
type machine struct {
	provision.Machine
	rig    *rig
	t      *testing.T
	spec   vsphereprovision.Spec
	edit   func(context.Context, *types.VirtualMachineCloneSpec) error
	data   cloudinit.Data
	retry  time.Duration
	status []metav1.Condition
}

func (r *rig) machine(t *testing.T, name string) *machine {
	m := &machine{rig: r, t: t, spec: r.spec, data: cloudinit.Data{Hostname: name, Bootstrap: []byte("#cloud-config\nruncmd: [join]\n")}}
	m.Name, m.Owner = name, "test/default/"+name
	m.BootData = func(context.Context) (cloudinit.Data, error) { return m.data, nil }
	return m
}

func (m *machine) provisioner() *provision.Provisioner {
	p, err := vsphereprovision.New(vsphereprovision.Config{Driver: m.rig.driver, Edit: m.edit}, m.spec)
	must(m.t, err)
	p.Retry = m.retry
	return p
}

func (m *machine) ensure() provision.Result {
	m.t.Helper()
	r, err := m.provisioner().Ensure(m.t.Context(), m.Machine)
	must(m.t, err)
	m.ProviderID, m.Ref = r.ProviderID, r.Ref
	r.SetConditions(&m.status, 1)
	must(m.t, m.rig.Settle())
	return r
}

func (m *machine) delete() provision.Deletion {
	m.t.Helper()
	d, err := m.provisioner().Delete(m.t.Context(), m.Machine)
	must(m.t, err)
	must(m.t, m.rig.Settle())
	return d
}

func (m *machine) up() provision.Result {
	m.t.Helper()
	for range 5 {
		if r := m.ensure(); r.Ready {
			return r
		}
	}
	m.t.Fatalf("not ready after five passes: %+v", m.status)
	return provision.Result{}
}

func (m *machine) down() {
	m.t.Helper()
	for range 4 {
		if m.delete().Done {
			return
		}
	}
	m.t.Fatalf("not deleted after four passes: %+v", m.delete())
}

// want runs a pass, and checks the reason and message of the Ready condition.
func (m *machine) want(reason string, phrases ...string) {
	m.t.Helper()
	m.ensure()
	got := meta.FindStatusCondition(m.status, provision.ConditionReady)
	for _, phrase := range append(phrases, "") {
		if got.Reason != reason || !strings.Contains(got.Message, phrase) {
			m.t.Fatalf("got %s: %s\nwant %s with %q", got.Reason, got.Message, reason, phrases)
		}
	}
}

func (m *machine) wantVMs(n int) {
	m.t.Helper()
	if refs, err := m.rig.Objects(m.Name); err != nil || len(refs) != n {
		m.t.Fatalf("the VMs named %s are %q, %v; want %d", m.Name, refs, err, n)
	}
}

func (r *rig) vm(name string) *object.VirtualMachine {
	r.t.Helper()
	ref, err := r.Ref(name)
	must(r.t, err)
	return object.NewVirtualMachine(r.Client(), ref)
}

func (r *rig) read(name string) (vm mo.VirtualMachine) {
	r.t.Helper()
	o := r.vm(name)
	must(r.t, o.Properties(r.t.Context(), o.Reference(), []string{"config", "runtime", "parent", "resourcePool"}, &vm))
	return vm
}

func (r *rig) folder(path string) *object.Folder {
	r.t.Helper()
	folder, err := find.NewFinder(r.Client()).Folder(r.t.Context(), path)
	must(r.t, err)
	return folder
}

func (r *rig) newFolder(parent, name string) *object.Folder {
	r.t.Helper()
	folder, err := r.folder(parent).CreateFolder(r.t.Context(), name)
	must(r.t, err)
	return folder
}

func (r *rig) wait(task *object.Task, err error) {
	r.t.Helper()
	must(r.t, err)
	must(r.t, task.Wait(r.t.Context()))
}

func extra(vm mo.VirtualMachine, key string) string {
	value, _ := object.OptionValueList(vm.Config.ExtraConfig).GetString(key)
	return value
}

func devices[T types.BaseVirtualDevice](vm mo.VirtualMachine) (all []T) {
	for _, device := range vm.Config.Hardware.Device {
		if d, ok := device.(T); ok {
			all = append(all, d)
		}
	}
	return all
}
