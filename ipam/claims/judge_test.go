package claims

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"

	"github.com/providerkit/providerkit/ipam/internal/kubestore"
)

func TestAnIPAMProviderIsGivenTime(t *testing.T) {
	then := metav1.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	named := func(name string, deleted *metav1.Time) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name), CreationTimestamp: then, DeletionTimestamp: deleted}
	}
	a := audit{
		claims: []claim{{ObjectMeta: named("new", nil)}, {ObjectMeta: named("deleted", &then)}},
		// The second was made after the claims were read.
		addresses: []address{{ObjectMeta: named("freed", &then)}, {ObjectMeta: named("newer", nil)}},
		earlier:   map[types.UID]bool{"freed": true},
		pool:      func(string, PoolRef) Object { return Object{Kind: "Pool", Name: "p"} },
	}
	for age, want := range map[time.Duration]map[string]bool{
		time.Minute: {"IPAddressClaim ns/new: ClaimPending": true},
		time.Hour:   {"IPAddressClaim ns/new: ClaimPending": false, "IPAddressClaim ns/deleted: ClaimNotReleased": false, "IPAddress ns/freed: Orphan": false},
	} {
		a.now = then.Add(age)
		isWarning := map[string]bool{}
		for _, f := range a.findings() {
			isWarning[f.Object.String()+": "+string(f.Kind)] = f.Warning
		}
		if diff := cmp.Diff(want, isWarning); diff != "" {
			t.Errorf("after %v (-want +got):\n%s", age, diff)
		}
	}
}

func TestAKindIsUnservedOnlyIfItsGroupAnswered(t *testing.T) {
	dir := directory{served: func() ([]*metav1.APIResourceList, error) {
		return nil, &discovery.ErrGroupDiscoveryFailed{Groups: map[schema.GroupVersion]error{{Group: "down", Version: "v1"}: errors.New("stale")}}
	}}
	for group, want := range map[string]bool{"up": true, "down": false, anyGroup: false} {
		if _, err := dir.resources(schema.GroupKind{Group: group, Kind: "Pool"}); err == nil || errors.Is(err, kubestore.ErrNotServed) != want {
			t.Errorf("in the group %s: %v", group, err)
		}
	}
}
