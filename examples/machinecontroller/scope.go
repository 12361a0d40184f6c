package main

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/providerkit/providerkit/instances/provision"
)

// clusterctl move puts this on an object that it deletes from the old management cluster.
const deleteForMoveAnnotation = "clusterctl.cluster.x-k8s.io/delete-for-move"

// A scope is a KitMachine and what it belongs to. Each is nil if it does not exist.
type scope struct {
	*KitMachine
	machine *clusterv1.Machine
	cluster *clusterv1.Cluster
}

func (r *reconciler) load(ctx context.Context, key client.ObjectKey) (s scope, err error) {
	if s.KitMachine, err = find(ctx, r.client, key, &KitMachine{}); s.KitMachine == nil {
		return s, err
	}
	for _, owner := range s.OwnerReferences {
		if owner.Kind == "Machine" && strings.HasPrefix(owner.APIVersion, clusterv1.GroupVersion.Group+"/") {
			if s.machine, err = find(ctx, r.client, client.ObjectKey{Namespace: s.Namespace, Name: owner.Name}, &clusterv1.Machine{}); err != nil {
				return s, err
			}
		}
	}
	if name := s.clusterName(); name != "" {
		s.cluster, err = find(ctx, r.client, client.ObjectKey{Namespace: s.Namespace, Name: name}, &clusterv1.Cluster{})
	}
	return s, err
}

// find returns nil for an object that does not exist.
func find[T client.Object](ctx context.Context, c client.Reader, key client.ObjectKey, into T) (none T, _ error) {
	if err := c.Get(ctx, key, into); err != nil {
		return none, client.IgnoreNotFound(err)
	}
	return into, nil
}

func (s scope) clusterName() string {
	if s.machine != nil {
		return s.machine.Spec.ClusterName
	}
	return s.Labels[clusterv1.ClusterNameLabel]
}

func (s scope) paused() bool {
	return metav1.HasAnnotation(s.ObjectMeta, clusterv1.PausedAnnotation) || metav1.HasAnnotation(s.ObjectMeta, deleteForMoveAnnotation) ||
		(s.cluster != nil && s.cluster.Spec.Paused != nil && *s.cluster.Spec.Paused)
}

func (s scope) clusterGoing() bool { return s.cluster == nil || !s.cluster.DeletionTimestamp.IsZero() }

func (s scope) mayBeEtcdMember() bool {
	controlPlane := metav1.HasLabel(s.ObjectMeta, clusterv1.MachineControlPlaneLabel) ||
		(s.machine != nil && metav1.HasLabel(s.machine.ObjectMeta, clusterv1.MachineControlPlaneLabel))
	// A VM can join before its providerID is saved, but only a control plane that is up.
	up := s.cluster.Status.Initialization.ControlPlaneInitialized
	return controlPlane && (s.Spec.ProviderID != "" || (up != nil && *up)) && !metav1.HasAnnotation(s.ObjectMeta, skipEtcdAnnotation)
}

func (s scope) set(kind string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&s.Status.Conditions, metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message, ObservedGeneration: s.Generation})
}

// halt reports a pass that could not look at the VM, and drops what earlier ones saw of it.
func (s scope) halt(reason, message string) {
	s.Status.Conditions = slices.DeleteFunc(s.Status.Conditions, func(c metav1.Condition) bool {
		return c.Type != provision.ConditionReady && c.Type != clusterv1.PausedCondition && c.Type != conditionEtcd
	})
	s.set(provision.ConditionReady, metav1.ConditionFalse, reason, message)
}

// deleting reports a wait on the way down that is not for the VM.
func (s scope) deleting(reason, message string) {
	wait := metav1.Condition{Type: provision.ConditionDeleting, Status: metav1.ConditionTrue, Reason: reason, Message: message}
	provision.Deletion{Condition: wait}.SetConditions(&s.Status.Conditions, s.Generation)
}
