package translate

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	virtv1 "kubevirt.io/api/core/v1"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/providerid"
)

func TestReplacementDoesNotTakeItsPredecessorsVMI(t *testing.T) {
	vm := &virtv1.VirtualMachine{ObjectMeta: metav1.ObjectMeta{Name: "worker", UID: "new"}}
	vmi := &virtv1.VirtualMachineInstance{ObjectMeta: metav1.ObjectMeta{
		Name: "worker", OwnerReferences: []metav1.OwnerReference{{Kind: "VirtualMachine", UID: "old"}},
	}}
	if m := Join(vm, vmi); m.VMI != nil {
		t.Error("it was paired with the old VMI")
	}
}

func TestReadyVMWhoseVMIWasNotSeenIsNotStopped(t *testing.T) {
	vm := &virtv1.VirtualMachine{Status: virtv1.VirtualMachineStatus{Ready: true}}
	if got := (Rules{Scheme: providerid.SchemeHarvester}).Instance(Join(vm, nil)).State; got != instances.StateUnknown {
		t.Errorf("its state is %v", got)
	}
}
