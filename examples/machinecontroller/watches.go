package main

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

// watch has the manager call r when a KitMachine, its Machine or its Cluster changes. Changes of status
// alone are left out, or each pass would bring on the next; what waits for one is polled.
func (r *reconciler) watch(mgr ctrl.Manager) error {
	ownersChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return !equality.Semantic.DeepEqual(e.ObjectOld.GetOwnerReferences(), e.ObjectNew.GetOwnerReferences())
	}}
	ofCluster := func(ctx context.Context, cluster client.Object) (requests []ctrl.Request) {
		var list KitMachineList
		if err := mgr.GetCache().List(ctx, &list, client.InNamespace(cluster.GetNamespace())); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot list a Cluster's KitMachines", "cluster", client.ObjectKeyFromObject(cluster))
		}
		for _, m := range list.Items {
			// One that Cluster API has not labelled yet could be this Cluster's.
			if name := m.Labels[clusterv1.ClusterNameLabel]; name == cluster.GetName() || name == "" {
				requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&m)})
			}
		}
		return requests
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(&KitMachine{}).
		Watches(&clusterv1.Machine{}, handler.EnqueueRequestsFromMapFunc(ofMachine)).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(ofCluster)).
		WithEventFilter(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}, predicate.LabelChangedPredicate{}, ownersChanged)).
		WithOptions(controller.Options{MaxConcurrentReconciles: r.workers, SkipNameValidation: new(true)}).
		Complete(r)
}

func ofMachine(_ context.Context, o client.Object) []ctrl.Request {
	ref := o.(*clusterv1.Machine).Spec.InfrastructureRef
	if ref.APIGroup != kitMachineKind.Group || ref.Kind != kitMachineKind.Kind {
		return nil
	}
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: o.GetNamespace(), Name: ref.Name}}}
}
