package kube_test

import (
	"fmt"

	"github.com/providerkit/providerkit/instances/kube"
)

func ExampleLabelValue() {
	fmt.Println(kube.LabelValue("Rack 7 (east)"))
	// Output: Rack_7_east
}
