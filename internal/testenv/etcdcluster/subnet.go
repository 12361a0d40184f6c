package etcdcluster

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/providerkit/providerkit/internal/testenv"
)

// The ports lie below those that the kernel hands out, so nothing takes one before etcd has bound it.
const (
	claimPort   = "12378"
	clientPort  = "12379"
	peerPort    = "12380"
	metricsPort = "12381"
)

// claimSubnet returns a /24 of the loopback network. A listener keeps other clusters out of it, in any process.
func claimSubnet(t testing.TB) string {
	t.Helper()
	for range 10 {
		subnet := fmt.Sprintf("127.%d.%d", 1+rand.N(250), rand.N(256))
		if l, err := net.Listen("tcp", net.JoinHostPort(subnet+".254", claimPort)); err == nil {
			t.Cleanup(func() { _ = l.Close() })
			return subnet
		}
	}
	testenv.Missing(t, "all of 127.0.0.0/8 on the loopback interface")
	return ""
}
