package platforms_test

import (
	"fmt"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/platforms"
)

func ExampleOpen() {
	set, err := platforms.Open("providerkit", "testdata/platforms.v1.yaml", platforms.Options{})
	if err != nil {
		panic(err)
	}
	node := instances.Node{Name: "worker-1", Labels: map[string]string{"site": "east"}}
	for _, d := range set.Drivers {
		fmt.Println(d.Info().Name, set.Select(d, node))
	}
	// Output:
	// vsphere/east.example.com true
	// vsphere/west.example.com false
}
