package powervs_test

import (
	"testing"

	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/powervs/powervstest"
)

func TestConformance(t *testing.T) {
	for name, opts := range map[string]powervstest.Options{
		"by ID, fixed addresses":    {},
		"by name, leased addresses": {ByName: true, DHCP: true},
	} {
		t.Run(name, func(t *testing.T) {
			s, err := powervstest.NewServer(opts)
			if err != nil {
				t.Fatal(err)
			}
			defer s.Close()
			instancestest.Run(t, s)
		})
	}
}
