package providerid_test

import (
	"fmt"

	"github.com/providerkit/providerkit/providerid"
)

func ExampleParse() {
	id, err := providerid.Parse("aws:///eu-west-1a/i-0abc")
	if err != nil {
		panic(err)
	}
	fmt.Printf("%s %q\n", id.Scheme(), id.Segments())
	// Output: aws ["" "eu-west-1a" "i-0abc"]
}

func ExamplePowerVS_ID() {
	vm := providerid.PowerVS{Region: "osa", Zone: "osa21", Workspace: "workspace"}
	_, err := vm.ID()
	fmt.Println(err)

	vm.Instance = "vm"
	fmt.Println(vm.ID())
	// Output:
	// malformed providerID "ibmpowervs://osa/osa21/workspace/": part 4 is empty or holds a slash or a space
	// ibmpowervs://osa/osa21/workspace/vm <nil>
}

func ExampleRouter() {
	var r providerid.Router[string]
	r.Add("production", providerid.SchemePowerVS, "*", "*", "workspace-1")

	fmt.Println(r.Route(providerid.MustParse("ibmpowervs://osa/osa21/workspace-1/vm")))
	fmt.Println(r.Route(providerid.MustParse("byoh://edge-1")))
	// Output:
	// [production]
	// []
}

func ExampleNearMiss() {
	machine := providerid.MustParse("example://zone-a/vm-1")
	node := providerid.MustParse("example:///zone-a/vm-1")
	fmt.Println(providerid.NearMiss(machine, node))
	// Output: they differ only in slashes true
}
