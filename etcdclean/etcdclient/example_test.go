package etcdclient_test

import (
	"fmt"
	"log"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/etcdclean/etcdclient"
)

func ExampleNewPortForward() {
	management := kubernetes.NewForConfigOrDie(&rest.Config{Host: "https://management.example:6443"})
	workload := &rest.Config{Host: "https://prod.example:6443"}

	client, err := etcdclient.NewPortForward(etcdclient.PortForwardConfig{
		REST: workload,
		CA:   etcdclient.CAFromSecret(management.CoreV1().Secrets("default"), "prod"),
	})
	if err != nil {
		log.Fatal(err)
	}
	_, err = etcdclean.New(client, etcdclean.Options{Distribution: etcdclean.Kubeadm})
	fmt.Println(err)
	// Output: <nil>
}

func ExampleNew() {
	_, err := etcdclient.New(etcdclient.Config{Endpoints: []string{"https://192.0.2.1:2379"}})
	fmt.Println(err)
	// Output: etcdclient: endpoint https://192.0.2.1:2379: give a TLS config with https endpoints, and only with those
}
