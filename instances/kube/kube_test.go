package kube

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/providerkit/providerkit/instances"
)

func TestNodeReadsWhatParsesAndSkipsTheRest(t *testing.T) {
	n := Node(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"alpha.kubernetes.io/provided-node-ip": "2001:db8::1,192.0.2.1"}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: "node.cloudprovider.kubernetes.io/uninitialized", Effect: "PreferNoSchedule"}}},
		Status: corev1.NodeStatus{
			NodeInfo:  corev1.NodeSystemInfo{SystemUUID: "IBM,0278A1B2C"},
			Addresses: []corev1.NodeAddress{{Type: "Hostname", Address: "192.0.2.9"}, {Type: "InternalIP", Address: "?"}, {Type: "ExternalIP", Address: "192.0.2.1"}},
		},
	})
	if got := fmt.Sprint(n.NodeIPs, n.Addresses, n.Initializing, n.Ready, n.SystemUUID.IsZero()); got != "[2001:db8::1 192.0.2.1] [{ExternalIP 192.0.2.1}] true false true" {
		t.Errorf("got %s", got)
	}
}

func TestAHostnameIsNeverPublishedAlone(t *testing.T) {
	if got := Addresses(instances.Description{Hostname: "node"}); got != nil {
		t.Errorf("got %v", got)
	}
}

func TestLabelValue(t *testing.T) {
	for in, want := range map[string]string{
		"": "", "a__b": "a__b", "Rack 1 / row_ 2": "Rack_1_row_2", "-(zone)-": "zone",
		strings.Repeat("a", 62) + " b": strings.Repeat("a", 62),
	} {
		if got := LabelValue(in); got != want {
			t.Errorf("LabelValue(%q) = %q, want %q", in, got, want)
		}
	}
	if a, b := LabelValue("東京-1"), LabelValue("大阪-1"); a == b {
		t.Errorf("two zones both became %q", a)
	}
}

func FuzzLabelValueIsValid(f *testing.F) {
	for _, s := range []string{"Zürich", "!!!", "\xff", strings.Repeat("é-", 80), strings.Repeat("a.", 80) + "é"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		got := LabelValue(s)
		if faults := validation.IsValidLabelValue(got); len(faults) > 0 || (got == "") != (s == "") {
			t.Errorf("LabelValue(%q) = %q: %v", s, got, faults)
		}
	})
}

func TestTopologyLabelsLeaveWhatIsThere(t *testing.T) {
	have := map[string]string{corev1.LabelTopologyZone: "old", corev1.LabelInstanceType: "big"}
	vm := instances.Instance{Type: "small", Zone: "new"}
	if got := TopologyLabels(have, vm, false); len(got) > 0 {
		t.Errorf("without move: %v", got)
	}
	if got := TopologyLabels(have, vm, true); !maps.Equal(got, map[string]string{corev1.LabelTopologyZone: "new"}) {
		t.Errorf("with move: %v", got)
	}
}

func TestSecretsFollowRotationAndOutlastAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "creds"}, Data: map[string][]byte{"k": []byte("one")}}
		client, down := fake.NewSimpleClientset(secret), false
		client.PrependReactor("get", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return down, nil, errors.New("503") })
		var s Secrets
		want := func(value, fault string) {
			t.Helper()
			data, err := s.Secret(t.Context(), "ns", "creds")
			if string(data["k"]) != value || !strings.Contains(fmt.Sprint(err), fault) {
				t.Errorf("got %q, %v; want %q, %q", data, err, value, fault)
			}
		}
		want("", "no Kubernetes client")
		s.SetClient(client)
		want("one", "nil")

		secret.Data["k"] = []byte("two")
		_, err := client.CoreV1().Secrets("ns").Update(t.Context(), secret, metav1.UpdateOptions{})
		want("one", "nil")
		time.Sleep(secretMaxAge)
		want("two", "nil")

		if err := errors.Join(err, client.CoreV1().Secrets("ns").Delete(t.Context(), "creds", metav1.DeleteOptions{})); err != nil {
			t.Fatal(err)
		}
		down = true
		time.Sleep(time.Hour)
		want("two", "nil")
		down = false
		time.Sleep(secretMaxAge)
		want("", `Secret ns/creds: secrets "creds" not found`)
	})
}

func TestConfigMapJoinsTextAndBinaryData(t *testing.T) {
	data, err := NewSecrets(fake.NewSimpleClientset(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "ca"},
		Data:       map[string]string{"a": "text"}, BinaryData: map[string][]byte{"b": []byte("bytes")},
	})).ConfigMap(t.Context(), "ns", "ca")
	if err != nil || string(data["a"]) != "text" || string(data["b"]) != "bytes" {
		t.Errorf("got %q, %v", data, err)
	}
}
