// Command doctor diagnoses a cluster, its platform, its address pools and its etcd. It never writes.
//
//	doctor nodes --cloud-provider=P --cloud-config=FILE
//	doctor platform --cloud-provider=P --cloud-config=FILE
//	doctor loadbalancers --cloud-provider=P --cloud-config=FILE --cluster-name=NAME
//	doctor pools | vm NAME | etcd --distribution=D | rancher
//
// It exits with 0 if all is healthy, 1 if it has findings, and 2 if something could not be checked.
package main

import (
	"os"

	"github.com/providerkit/providerkit/examples/doctor/doctorapp"
	"github.com/providerkit/providerkit/instances/platforms"
)

func main() { os.Exit(doctorapp.Main(platforms.DefaultOpeners())) }
