package kubevirttest_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"

	"github.com/providerkit/providerkit/instances/kubevirt"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
)

// This example needs kube-apiserver and etcd in $KUBEBUILDER_ASSETS, so go test only compiles it.
func Example() {
	server, err := kubevirttest.NewServer(kubevirttest.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer server.Close()
	if _, err := server.AddVM("worker-1", netip.MustParseAddr("192.0.2.10")); err != nil {
		log.Panic(err)
	}
	driver, err := kubevirt.New(server.Config())
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(driver.List(context.Background()))
}
