package podexec_test

import (
	"fmt"

	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/etcdclean/podexec"
)

func ExampleNew() {
	workload := &rest.Config{Host: "https://prod.example:6443"}

	client, err := podexec.New(podexec.Config{REST: workload, Distribution: etcdclean.RKE2})
	fmt.Println(client != nil, err)

	_, err = podexec.New(podexec.Config{REST: workload, Distribution: etcdclean.K3s})
	fmt.Println(err)
	// Output:
	// true <nil>
	// podexec: k3s has no etcd pod; connect directly with package etcdclient
}
