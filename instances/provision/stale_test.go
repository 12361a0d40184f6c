package provision_test

import (
	"context"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/providerid"
)

// A still is a platform that shows one observation, and must not be asked for anything else.
type still struct {
	provision.Platform
	seen provision.Observation
}

func (s still) Observe(context.Context, provision.Machine) (provision.Observation, error) {
	return s.seen, nil
}

func TestAHalfMadeVMGivesNoProviderIDSoThatAFailedCreationIsRetried(t *testing.T) {
	id, err := providerid.Parse("example://vm-1")
	if err != nil {
		t.Fatal(err)
	}
	for name, vm := range map[string]provision.VM{
		"fully marked":      {New: true, NeedsBootData: true},
		"with no stage yet": {},
		"not yet connected": {New: true, Problems: []provision.Problem{{Condition: provision.ConditionVMCreated, Reason: "Disconnected"}}},
	} {
		vm.Owner, vm.Instance = "me", instances.Instance{ProviderID: id, State: instances.Stopped}
		p := provision.Provisioner{Platform: still{seen: provision.Observation{VMs: []provision.VM{vm}, Tasks: []provision.Task{{Step: provision.StepCreate}}}}}
		r, err := p.Ensure(t.Context(), provision.Machine{Name: "web", Owner: "me"})
		if created := meta.FindStatusCondition(r.Conditions, provision.ConditionVMCreated); err != nil || r.ProviderID != "" || created.Reason != provision.ReasonInProgress {
			t.Errorf("%s: got the providerID %q, %s and %v", name, r.ProviderID, created.Reason, err)
		}
	}
}

func TestEnsureClearsWhatDeleteSaid(t *testing.T) {
	p, m := provision.Provisioner{Platform: still{}}, provision.Machine{Name: "web", Owner: "me", ProviderID: "example://vm-1"}
	var status []metav1.Condition
	d, err := p.Delete(t.Context(), m)
	if err != nil {
		t.Fatal(err)
	}
	d.SetConditions(&status, 1)
	r, err := p.Ensure(t.Context(), m)
	if r.SetConditions(&status, 2); err != nil || meta.FindStatusCondition(status, provision.ConditionDeleting) != nil {
		t.Errorf("got %+v, %v", status, err)
	}
}
