package kubevirtprovision_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirtprovision"
	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
	"github.com/providerkit/providerkit/instances/provision"
)

// This example needs kube-apiserver and etcd in $KUBEBUILDER_ASSETS, so go test only compiles it.
func Example() {
	ctx := context.Background()
	server, err := kubevirttest.NewServer(kubevirttest.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer server.Close()
	harvester, err := kubevirttest.NewHarvester(server)
	if err != nil {
		log.Panic(err)
	}
	harvester.Start(nil)
	client, namespace := harvester.Config().Client, server.Namespace()

	cfg := kubevirtprovision.Config{Client: client, Namespace: namespace}
	provisioner, err := kubevirtprovision.New(cfg, kubevirtprovision.Spec{
		CPUs:     2,
		Memory:   resource.MustParse("4Gi"),
		Disks:    []kubevirtprovision.Disk{{Image: "linux_1.0.qcow2", Size: resource.MustParse("40Gi")}},
		Networks: []string{"vlan1"},
		KeyPairs: []string{"admin"},
	})
	if err != nil {
		log.Panic(err)
	}
	result, err := provisioner.Ensure(ctx, provision.Machine{
		Name:  "worker-1",
		Owner: "my-cluster/default/worker-1",
		BootData: func(context.Context) (cloudinit.Data, error) {
			return cloudinit.Data{Additions: cloudinit.Additions{GuestAgent: cloudinit.QEMUAgent}}, nil
		},
	})
	fmt.Println(result.Ready, result.RequeueAfter, err)
}

func ExampleExplain() {
	ctx := context.Background()
	var cfg kubevirtprovision.Config // with a dynamic client and the namespace

	explanation, err := kubevirtprovision.Explain(ctx, cfg, "worker-1")
	if err != nil {
		log.Panic(err)
	}
	for _, finding := range explanation.Findings {
		fmt.Println(finding)
	}
	for _, gap := range explanation.NotChecked {
		fmt.Println(gap)
	}
}

// New checks only the Config. A fault in the Spec is a condition, so that a machine can still be deleted.
func ExampleNew() {
	_, err := kubevirtprovision.New(kubevirtprovision.Config{Namespace: "vms"}, kubevirtprovision.Spec{})
	fmt.Println(err)
	// Output:
	// kubevirtprovision config: there is no Client
}
