package instancestest_test

import (
	"errors"
	"testing"

	"go.uber.org/mock/gomock"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/instances/nutanix"
	"github.com/providerkit/providerkit/instances/nutanix/nutanixtest"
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

func TestMockSecretsServesADriver(t *testing.T) {
	server, err := nutanixtest.NewServer(nutanixtest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	path, err := server.WriteConfig(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}

	forbidden := errors.New("forbidden")
	secrets := instancestest.NewMockSecrets(gomock.NewController(t))
	secrets.EXPECT().Secret(gomock.Any(), nutanixtest.SecretNamespace, nutanixtest.SecretName).Return(nil, forbidden)
	config, err := nutanix.LoadConfig(path, nutanix.LoadOptions{Secrets: secrets})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := config.Credentials(t.Context()); !errors.Is(err, forbidden) {
		t.Errorf("got %v", err)
	}
}
