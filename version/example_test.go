package version_test

import (
	"context"
	"fmt"

	"github.com/providerkit/providerkit/version"
)

func ExampleParsePrismCentral() {
	old, _ := version.ParsePrismCentral("pc.2024.3.0.1")
	recent, _ := version.ParsePrismCentral("pc.7.3.1.3")
	fmt.Println(old.Compare(recent))
	// Output: -1
}

func ExampleCheck() {
	report := version.Report{Products: []version.Product{
		{Name: version.ProductPrismCentral, Version: "pc.2024.3"},
		{Name: "AOS", Where: "cluster pe-1", Version: "7.0.1"},
		{Name: "AOS", Where: "cluster pe-2", Version: "7.3"},
		{Name: "AOS", Where: "cluster pe-3", Version: "master"},
	}}
	for _, unmet := range version.Check(report.Products,
		version.Requirement{Product: "AOS", Min: "7.3"},
		version.Requirement{Feature: "IPv6", Product: version.ProductPrismCentral, Min: "7.3"},
		version.Requirement{Product: "AHV", Min: "10"},
	) {
		fmt.Printf("%s: %s\n", unmet.Support, unmet)
	}
	// Output:
	// unsupported: needs AOS 7.3 or later; cluster pe-1 runs 7.0.1
	// unknown: needs AOS 7.3 or later; cluster pe-3 runs "master", which cannot be compared with that
	// unsupported: IPv6 needs Prism Central 7.3 or later; the server runs pc.2024.3
	// unknown: needs AHV 10 or later; the server does not say what it runs
}

func ExampleNegotiate() {
	// A real probe would send a request, and return an error for anything but a clear yes or no.
	served := map[string]bool{"v4.0": true, "v4.1": true}

	var prober version.Prober
	spoken := []version.Version{version.MustParse("v4.0"), version.MustParse("v4.1"), version.MustParse("v4.2")}
	fmt.Println(version.Negotiate(context.Background(), spoken, func(ctx context.Context, v version.Version) (version.Support, error) {
		return prober.Check(ctx, v.String(), func(context.Context) (bool, error) { return served[v.String()], nil })
	}))
	// Output: v4.1 <nil>
}
