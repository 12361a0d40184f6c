// Package ipamtest tests implementations and users of package ipam.
//
// [Run] is the conformance suite for an [ipam.Store]. A store that passes gets all the guarantees
// of [ipam.Pool], among them one owner for each address under races, lost replies and late writes.
//
// To test a controller, give it a Pool over [ipam.NewMemoryStore]. For faults and for
// [ipam.ErrPending], there are gomock mocks: [MockAllocator] and [MockStore].
package ipamtest

//go:generate mockgen -typed -write_package_comment=false -source ../ipam.go -destination mock_allocator.go -package ipamtest
//go:generate mockgen -typed -write_package_comment=false -source ../store.go -destination mock_store.go -package ipamtest
