package claims_test

import (
	"net/netip"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/claims"
)

var config = claims.Config{
	Pool:        claims.PoolRef{APIGroup: "ipam.example.com", Kind: "Pool", Name: "v4"},
	IPv6Pool:    claims.PoolRef{APIGroup: "ipam.example.com", Kind: "Pool", Name: "v6"},
	OwnerKind:   schema.GroupVersionKind{Group: "infra.example.com", Version: "v1", Kind: "Machine"},
	ClusterName: "prod",
}

func TestBadInputMakesNoRequest(t *testing.T) {
	for _, spoil := range []func(*claims.Config){
		func(c *claims.Config) { c.Pool.Kind = "" },
		func(c *claims.Config) { c.IPv6Pool.Name = "" },
		func(c *claims.Config) { c.OwnerKind.Kind = "" },
		func(c *claims.Config) { c.Suffix = "/status" },
	} {
		bad := config
		spoil(&bad)
		_, err := claims.New(&dynamic.DynamicClient{}, bad)
		is(t, err, ipam.ReasonInvalid)
	}
	_, err := claims.New(nil, config)
	is(t, err, ipam.ReasonInvalid)
	client, err := claims.New(&dynamic.DynamicClient{}, config)
	check(t, err)
	for _, req := range []ipam.Request{
		{}, {Owner: ipam.Owner{Name: "no-namespace"}}, machine("a/b"),
		{Owner: machine("a").Owner, Family: 5},
		{Owner: machine("a").Owner, Address: netip.MustParseAddr("192.0.2.7")},
	} {
		_, err := client.Reserve(t.Context(), req)
		is(t, err, ipam.ReasonInvalid)
	}
}
func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t *testing.T, err error, reason string) {
	t.Helper()
	if ipam.Reason(err) != reason {
		t.Fatalf("got %v, want %s", err, reason)
	}
}

func machine(name string) ipam.Request {
	return ipam.Request{Owner: ipam.Owner{Name: "default/" + name, UID: "uid-1"}}
}
