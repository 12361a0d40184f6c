package ccmapp

import (
	"io"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/ccm"
)

// The command itself is tested as a built binary, in examples/ccm.
func TestDelayFlags(t *testing.T) {
	for text, want := range map[string]time.Duration{"90s": 90 * time.Second, "never": instances.Never, "0s": 0, "-1s": 0, "soon": 0} {
		var opts ccm.Options
		fs := pflag.NewFlagSet("", pflag.ContinueOnError)
		fs.SetOutput(io.Discard)
		addFlags(fs, &opts)
		err := fs.Parse([]string{"--unwitnessed-delay=" + text})
		if (err != nil) != (want == 0) || (err == nil && opts.Inventory.UnwitnessedDelay != want) {
			t.Errorf("%s: got %v, %v", text, opts.Inventory.UnwitnessedDelay, err)
		}
	}
}
