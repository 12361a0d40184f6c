package kubevirtprovision

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// A volumeKind is how a class's volumes can be mounted.
type volumeKind struct {
	AccessModes []corev1.PersistentVolumeAccessMode `json:"accessModes"`
	VolumeMode  corev1.PersistentVolumeMode         `json:"volumeMode"`
}

// A storageProfile is what CDI knows of a class, with the best kind first.
type storageProfile struct {
	Status struct {
		Kinds []volumeKind `json:"claimPropertySets"`
	} `json:"status"`
}

func block(mode corev1.PersistentVolumeAccessMode) volumeKind {
	return volumeKind{[]corev1.PersistentVolumeAccessMode{mode}, corev1.PersistentVolumeBlock}
}

// volumeKindOf prefers ReadWriteMany, which live migration needs. Harvester makes a PVC just as its
// template says, and one that asks for more than its class has never binds.
func (p platform) volumeKindOf(ctx context.Context, class *storagev1.StorageClass) (volumeKind, error) {
	if class.Provisioner == "driver.longhorn.io" && class.Parameters["migratable"] == "true" {
		return block(corev1.ReadWriteMany), nil
	}
	profile, err := profiles.get(ctx, p.Config, ref{name: class.Name})
	if err != nil && !apierrors.IsNotFound(err) { // an older Harvester has no CDI
		return volumeKind{}, err
	}
	if profile != nil {
		for _, k := range profile.Status.Kinds {
			if len(k.AccessModes) > 0 && k.VolumeMode != "" {
				return k, nil
			}
		}
	}
	return block(corev1.ReadWriteOnce), nil
}

// class returns the class of that name, or for none the default, of which Kubernetes takes the newest.
func (p platform) class(ctx context.Context, name string) (*storagev1.StorageClass, error) {
	if name != "" {
		return classes.need(ctx, p.Config, ref{name: name}, ReasonStorageClassNotFound)
	}
	all, err := classes.list(ctx, p.Config, "", "")
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(c *storagev1.StorageClass) bool {
		return c.Annotations["storageclass.kubernetes.io/is-default-class"] != "true"
	})
	if len(all) == 0 {
		return nil, problem(ReasonStorageClassNotFound, "a blank disk names no StorageClass, and the cluster has no default; name one")
	}
	return slices.MaxFunc(all, func(a, b *storagev1.StorageClass) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }), nil
}
