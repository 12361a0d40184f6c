package nutanix_test

import (
	"testing"

	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
)

func TestConformance(t *testing.T) {
	for _, profile := range nutanixtest.Profiles() {
		t.Run(string(profile), func(t *testing.T) {
			t.Parallel()
			s, err := nutanixtest.NewServer(nutanixtest.Options{Profile: profile})
			if err != nil {
				t.Fatal(err)
			}
			defer s.Close()
			instancestest.Run(t, s)
		})
	}
}
