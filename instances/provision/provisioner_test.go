package provision_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/instances/provision/provisiontest"
)

func machine() provision.Machine {
	return provision.Machine{Name: "web", Owner: "me", BootData: func(context.Context) (cloudinit.Data, error) { return cloudinit.Data{}, nil }}
}

func TestAMachineNeedsANameAndAnOwner(t *testing.T) {
	fake := provisiontest.NewFake()
	for _, m := range []provision.Machine{{Name: "web"}, {Owner: "me"}} {
		if r, err := fake.Provisioner().Ensure(t.Context(), m); err == nil || r.Conditions[0].Reason != provision.ReasonInvalidSpec {
			t.Errorf("Ensure(%+v) = %+v, %v", m, r, err)
		}
		if d, err := fake.Provisioner().Delete(t.Context(), m); err == nil || d.Done {
			t.Errorf("Delete(%+v) = %+v, %v", m, d, err)
		}
	}
	if n := fake.Faults().Traffic().Requests; n > 0 {
		t.Errorf("the platform got %d requests", n)
	}
}

func TestAFailedCallShowsInTheConditionThatItHoldsUp(t *testing.T) {
	for n, want := range map[int]metav1.Condition{
		1: {Type: provision.ConditionAddressesReported, Status: metav1.ConditionUnknown},
		2: {Type: provision.ConditionSourceFound, Status: metav1.ConditionUnknown},
		3: {Type: provision.ConditionVMCreated, Status: metav1.ConditionFalse},
	} {
		fake := provisiontest.NewFake()
		fake.Faults().FailOnce(instancestest.Unavailable, n)
		r, err := fake.Provisioner().Ensure(t.Context(), machine())
		got := meta.FindStatusCondition(r.Conditions, want.Type)
		if objects, _ := fake.Objects("web"); err == nil || got.Status != want.Status || got.Reason != provision.ReasonPlatformError || r.RequeueAfter != 0 || len(objects) > 0 {
			t.Errorf("with call %d failing: %+v, %v, and the objects %q", n, r, err, objects)
		}
	}
}

func TestAPassThatHangsIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, start := provisiontest.NewFake(), time.Now()
		fake.Faults().Fail(instancestest.Hang)
		d, err := fake.Provisioner().Delete(t.Context(), machine())
		if d.Done || !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 2*time.Minute {
			t.Errorf("got %+v, %v after %v", d, err, time.Since(start))
		}
	})
}

func TestAnyMessageFitsAStatus(t *testing.T) {
	m := machine()
	m.BootData = func(context.Context) (cloudinit.Data, error) {
		return cloudinit.Data{}, errors.New("\xff" + strings.Repeat("é", 40_000))
	}
	r, err := provisiontest.NewFake().Provisioner().Ensure(t.Context(), m)
	if faults := validation.ValidateConditions(r.Conditions, nil); err != nil || len(faults) > 0 {
		t.Errorf("got %v and %.200v", err, faults)
	}
}

func TestSetConditionsKeepsTimesAndOthersConditions(t *testing.T) {
	p, m, long := provisiontest.NewFake().Provisioner(), machine(), metav1.Unix(1, 0)
	status := []metav1.Condition{{Type: "Paused"}, {Type: provision.ConditionSourceFound, Status: metav1.ConditionTrue, LastTransitionTime: long}}
	r, _ := p.Ensure(t.Context(), m)
	r.SetConditions(&status, 7)
	if len(status) != 7 || status[1].LastTransitionTime != long || status[1].ObservedGeneration != 7 {
		t.Errorf("after Ensure: %+v", status)
	}
	d, _ := p.Delete(t.Context(), m)
	d.SetConditions(&status, 8)
	if len(status) != 3 || status[0].Type != "Paused" || !meta.IsStatusConditionTrue(status, provision.ConditionDeleting) || !meta.IsStatusConditionFalse(status, provision.ConditionReady) {
		t.Errorf("after Delete: %+v", status)
	}
}
