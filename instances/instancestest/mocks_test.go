package instancestest_test

import (
	"errors"
	"testing"

	"go.uber.org/mock/gomock"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
)

func TestMockDriverServesAnInventory(t *testing.T) {
	driver := instancestest.NewMockDriver(gomock.NewController(t))
	driver.EXPECT().Info().Return(instances.Info{Name: "mock", Scheme: "mock"})
	driver.EXPECT().Find(gomock.Any(), instances.Query{Key: "vm-1", Name: "worker"}).Return(nil, instances.ErrUnauthorized)

	inventory, err := instances.NewInventory([]instances.Driver{driver}, instances.Options{})
	if err != nil {
		t.Fatal(err)
	}
	gone, err := inventory.Gone(t.Context(), instances.Node{Name: "worker", ProviderID: "mock://vm-1"})
	if gone || !errors.Is(err, instances.ErrUnauthorized) {
		t.Errorf("gone is %v, %v; want the driver's error", gone, err)
	}
	if err := inventory.Close(t.Context()); err != nil {
		t.Error(err)
	}
}
