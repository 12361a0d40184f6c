package kubevirttest

import (
	"context"
	"encoding/json"
	"fmt"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	imageResource   = schema.GroupVersionResource{Group: "harvesterhci.io", Version: "v1beta1", Resource: "virtualmachineimages"}
	keyPairResource = imageResource.GroupVersion().WithResource("keypairs")
	networkResource = schema.GroupVersionResource{Group: "k8s.cni.cncf.io", Version: "v1", Resource: "network-attachment-definitions"}
)

// publicKey has the form of a key, and no private half.
const publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA test"

// AddImage makes an imported image of 2Gi, and its storage class.
func (h *Harvester) AddImage(name, displayName string) error {
	class := h.imageClass(name)
	if err := h.AddStorageClass(class); err != nil {
		return err
	}
	return h.add(imageResource, name, fmt.Sprintf(`"spec": {"displayName": %s},
		"status": {"storageClassName": %s, "virtualSize": 2147483648, "conditions": [{"type": "Imported", "status": "True"}]}`, quote(displayName), quote(class)))
}

// imageClass cannot be guessed from the image's name alone, as on Harvester since 1.8.1.
func (h *Harvester) imageClass(image string) string { return "lh-" + h.server.namespace + "-" + image }

// RemoveImage deletes an image, and leaves its storage class.
func (h *Harvester) RemoveImage(name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return h.server.objects(imageResource).Delete(ctx, name, metav1.DeleteOptions{})
}

// AddStorageClass makes a Longhorn class, unless it exists. The whole API server shares it, until the Server is closed.
func (h *Harvester) AddStorageClass(name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	classes := h.server.core.StorageV1().StorageClasses()
	_, err := classes.Create(ctx, longhornClass(name), metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	} else if err == nil {
		h.server.deleteOnClose(classes.Delete, name)
	}
	return err
}

const longhorn = "driver.longhorn.io"

func longhornClass(name string) *storagev1.StorageClass {
	return &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: longhorn, Parameters: map[string]string{"migratable": "true"}}
}

// addDefaultClass makes one that every Harvester of the API server shares, and so none removes.
func (h *Harvester) addDefaultClass(ctx context.Context) error {
	class := longhornClass("harvester-longhorn")
	class.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
	_, err := h.server.core.StorageV1().StorageClasses().Create(ctx, class, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// AddNetwork makes a VLAN network, which has no IPAM.
func (h *Harvester) AddNetwork(name string) error {
	return h.add(networkResource, name, `"spec": {"config": `+quote(`{"cniVersion":"0.3.1","type":"bridge","bridge":"mgmt-br","vlan":1,"ipam":{}}`)+`}`)
}

// AddKeyPair makes a key pair.
func (h *Harvester) AddKeyPair(name, publicKey string) error {
	return h.add(keyPairResource, name, `"spec": {"publicKey": `+quote(publicKey)+`}`)
}

// add makes a custom object, whose fields beside the metadata are given as JSON.
func (h *Harvester) add(r schema.GroupVersionResource, name, fields string) error {
	var object unstructured.Unstructured
	if err := object.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": %q, "kind": %q, %s}`, r.GroupVersion(), kinds[r], fields)); err != nil {
		return err
	}
	object.SetName(name)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, err := h.server.objects(r).Create(ctx, &object, metav1.CreateOptions{})
	return err
}

func quote(s string) string {
	text, _ := json.Marshal(s) // strings always encode
	return string(text)
}
