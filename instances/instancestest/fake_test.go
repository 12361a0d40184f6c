package instancestest

import (
	"testing"

	"github.com/providerkit/providerkit/instances"
)

func TestFakeConforms(t *testing.T) {
	for name, info := range map[string]instances.Info{
		"plain":       {},
		"comparable":  {ComparableUUID: true},
		"failover":    {ComparableUUID: true, IdentityCanChange: true},
		"always list": {AlwaysList: true},
	} {
		t.Run(name, func(t *testing.T) { Run(t, NewFake(info)) })
	}
}
