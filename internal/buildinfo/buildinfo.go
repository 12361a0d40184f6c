// Package buildinfo says which providerkit a program was built from.
package buildinfo

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

const module = "github.com/providerkit/providerkit"

// version is set by the linker for a release.
var version string

// String returns a line such as "providerkit v0.2.0 (go1.26.8, linux/amd64)".
func String() string {
	recorded := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module {
				recorded = cmp.Or(m.Version, recorded)
			}
		}
	}
	return fmt.Sprintf("providerkit %s (%s, %s/%s)", cmp.Or(version, recorded), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
