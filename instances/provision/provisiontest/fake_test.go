package provisiontest_test

import (
	"testing"

	"github.com/providerkit/providerkit/instances/provision/provisiontest"
)

func TestFakeConforms(t *testing.T) { provisiontest.Run(t, provisiontest.NewFake()) }
