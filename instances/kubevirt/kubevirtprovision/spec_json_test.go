package kubevirtprovision_test

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/providerkit/providerkit/instances/kubevirt/kubevirtprovision"
)

func TestSpecKeepsItsJSONAndSharesNothingWithACopy(t *testing.T) {
	const stored = `{"cpus":2,"memory":"4Gi","disks":[{"image":"i","storageClass":"c","size":"40Gi","bootOrder":1}],"networks":["n"],"keyPairs":["k"],` +
		`"affinity":{},"labels":{"a":"b"},"annotations":{"c":"d"},"efi":true,"secureBoot":true,"tpm":true,"persistentTPM":true}`
	var spec kubevirtprovision.Spec
	if err := json.Unmarshal([]byte(stored), &spec); err != nil {
		t.Fatal(err)
	}
	var other kubevirtprovision.Spec
	spec.DeepCopyInto(&other)
	wantStored := func(s kubevirtprovision.Spec) {
		t.Helper()
		if got, err := json.Marshal(s); err != nil || string(got) != stored {
			t.Errorf("got %s, %v; want %s", got, err, stored)
		}
	}
	wantStored(other)
	other.Disks[0].Image, other.Networks[0], other.KeyPairs[0], other.Labels["a"], other.Annotations["c"] = "", "", "", "", ""
	other.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	wantStored(spec)
}
