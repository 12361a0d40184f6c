package ipamtest_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"

	"go.uber.org/mock/gomock"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/ipamtest"
)

// reporter stands in for a test's *testing.T.
type reporter struct{}

func (reporter) Errorf(format string, args ...any) { log.Panicf(format, args...) }
func (reporter) Fatalf(format string, args ...any) { log.Panicf(format, args...) }

// An IPAM provider that answers only on the second pass.
func ExampleMockAllocator() {
	request := ipam.Request{Owner: ipam.Owner{Name: "default/worker-1"}}
	addresses := ipamtest.NewMockAllocator(gomock.NewController(reporter{}))
	addresses.EXPECT().Reserve(gomock.Any(), request).Return(ipam.Lease{}, ipam.ErrPending)
	addresses.EXPECT().Reserve(gomock.Any(), request).Return(ipam.Lease{Address: netip.MustParsePrefix("192.0.2.7/24")}, nil)

	_, err := addresses.Reserve(context.Background(), request)
	fmt.Println(ipam.Reason(err))
	lease, err := addresses.Reserve(context.Background(), request)
	fmt.Println(ipam.Reason(err), lease.Address)
	// Output:
	// AddressPending
	// AddressReserved 192.0.2.7/24
}
