package configmap_test

import (
	"testing"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/configmap"
)

func TestANilClientIsRefused(t *testing.T) {
	if _, err := configmap.NewStore(nil, "default", "p"); ipam.Reason(err) != ipam.ReasonInvalid {
		t.Errorf("got %v, want ErrInvalid", err)
	}
}
