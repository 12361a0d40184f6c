package instances_test

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/netconfig"
	"github.com/providerkit/providerkit/providerid"
)

func uuid(b byte) providerid.UUID { return providerid.UUID{b, 15: b} }

func vm(ref, name string, u byte) instances.Instance {
	return instances.Instance{ProviderID: providerid.MustParse("fake://" + ref), Ref: ref, Name: name, SystemUUIDs: []providerid.UUID{uuid(u)}}
}

func cloneOf(source string, in instances.Instance) instances.Instance {
	in.ClonedFrom = source
	return in
}

func TestMatching(t *testing.T) {
	type vms = []instances.Instance
	three := vms{vm("id", "a", 1), vm("uuid", "b", 2), vm("name", "node", 3)}
	aliased := vm("new", "a", 1)
	aliased.Aliases = []string{"old"}
	for name, c := range map[string]struct {
		info instances.Info
		vms  vms
		id   string
		uuid providerid.UUID
		want string // a Ref
		err  error
	}{
		"providerID wins":                    {info: withUUIDs, vms: three, id: "fake://id", uuid: uuid(2), want: "id"},
		"an alias is as good":                {vms: vms{aliased}, id: "fake://old", want: "new"},
		"then the system UUID":               {info: withUUIDs, vms: three, uuid: uuid(2), want: "uuid"},
		"in either byte order":               {info: withUUIDs, vms: three, uuid: uuid(2).Swapped(), want: "uuid"},
		"even under a stale providerID":      {info: withUUIDs, vms: three, id: "fake://old", uuid: uuid(2), want: "uuid"},
		"unless a replacement inherits it":   {vms: three, id: "fake://old", uuid: uuid(2), err: instances.ErrAbsent},
		"then the name, in any case":         {info: withUUIDs, vms: vms{vm("x", "NODE", 1)}, want: "x"},
		"a name does not outvote an ID":      {vms: three, id: "fake://old", err: instances.ErrAbsent},
		"a comparable UUID rejects the name": {info: withUUIDs, vms: three, uuid: uuid(9), err: instances.ErrNoMatch},
		"an unrelated UUID does not":         {vms: three, uuid: uuid(9), want: "name"},
		"with failover that is unknown": {
			info: instances.Info{ComparableUUID: true, IdentityCanChange: true}, vms: three, uuid: uuid(9), err: instances.ErrInconclusive,
		},
		"a recorded clone beats its source": {vms: vms{vm("x", "a", 1), cloneOf("x", vm("y", "b", 1))}, uuid: uuid(1), want: "y"},
		"unless the source has the name":    {vms: vms{vm("x", "node", 1), cloneOf("x", vm("y", "b", 1))}, uuid: uuid(1), want: "x"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, c.info, defaults, func(w *world) {
				for _, in := range c.vms {
					w.fake.Put(in)
				}
				m, err := w.lookup(instances.Node{Name: "node", ProviderID: c.id, SystemUUID: c.uuid})
				if m.Instance.Ref != c.want || !errors.Is(err, c.err) {
					w.Errorf("got %s, %v; want %q, %v", m, err, c.want, c.err)
				}
			})
		})
	}
}

func TestTwoMatchesAreAnErrorThatNamesBoth(t *testing.T) {
	swapped := vm("y", "copy", 1)
	swapped.SystemUUIDs[0] = swapped.SystemUUIDs[0].Swapped()
	for name, c := range map[string]struct {
		second instances.Instance
		uuid   providerid.UUID
	}{
		"one UUID":         {vm("y", "copy", 1), uuid(1)},
		"both byte orders": {swapped, uuid(1)},
		"one name":         {second: vm("y", "node", 2)},
	} {
		for _, elsewhere := range []bool{false, true} {
			other := instancestest.NewFake(instances.Info{Name: "other"})
			inWorld(t, withUUIDs, defaults, func(w *world) {
				w.fake.Put(vm("x", "node", 1))
				map[bool]*instancestest.Fake{false: w.fake, true: other}[elsewhere].Put(c.second)
				_, err := w.lookup(instances.Node{Name: "node", SystemUUID: c.uuid})
				if !errors.As(err, new(*instances.AmbiguousError)) || !strings.Contains(err.Error(), "(x at") || !strings.Contains(err.Error(), "(y at") {
					w.Errorf("%s: got %v", name, err)
				}
			}, other)
		}
	}
}

func TestOneVMThatTwoAccountsSeeIsOneMatch(t *testing.T) {
	other := instancestest.NewFake(instances.Info{Name: "other"})
	inWorld(t, withUUIDs, defaults, func(w *world) {
		in := vm("x", "node", 1)
		w.fake.Put(in)
		other.Put(in)
		n := instances.Node{Name: "node", ProviderID: "fake://x"}
		w.find(n)

		// A replica at another site can share every identifier, but not its state.
		in.State = instances.Stopped
		other.Put(in)
		time.Sleep(2 * time.Minute)
		_, err := w.lookup(n)
		if !errors.As(err, new(*instances.AmbiguousError)) {
			w.Errorf("with a stopped replica: got %v", err)
		}
	}, other)
}

func TestClaimNeedsMoreThanANameWhileAnotherPlatformIsDown(t *testing.T) {
	down := instancestest.NewFake(instances.Info{Scheme: "down"})
	down.Faults().Fail(instancestest.Unavailable)
	inWorld(t, instances.Info{}, defaults, func(w *world) {
		n := w.unclaimed(w.add("node"))
		w.find(n)

		n.SystemUUID = providerid.UUID{}
		if m, err := w.lookup(n); err == nil {
			w.Errorf("claimed %s by name alone", m)
		}
		n.NodeIPs = []netip.Addr{ip(0)}
		w.find(n)
	}, down)
}

func TestRebuiltNodeDoesNotGetTheCachedVMOfItsName(t *testing.T) {
	for _, info := range []instances.Info{{}, {AlwaysList: true}} {
		inWorld(t, info, defaults, func(w *world) {
			old := w.addMany(50)[0]
			w.find(old)
			w.must(w.fake.DestroyVM(old.Name))
			rebuilt := w.add(old.Name)
			n := w.unclaimed(instances.Node{Name: old.Name, UID: "new", Ready: true})
			if got := w.find(n).Instance.ProviderID.String(); got != rebuilt.ProviderID {
				w.Errorf("got %s, the old VM's is %s", got, old.ProviderID)
			}
		})
	}
}

func TestDeadNodeDoesNotTakeTheAddressesOfAClone(t *testing.T) {
	inWorld(t, withUUIDs, defaults, func(w *world) {
		n := w.add("node")
		d, err := w.inv.Describe(w.Context(), n)
		w.must(err)
		n.Addresses = d.Selection.Addresses
		w.add("clone")
		w.must(w.fake.Update("clone", func(in *instances.Instance) { in.SystemUUIDs = d.Instance.SystemUUIDs }))
		n = w.kill(n)
		w.wantKept(n, time.Hour)
		if d, err := w.inv.Describe(w.Context(), n); !errors.Is(err, instances.ErrInconclusive) {
			w.Errorf("got %v, %v", d.Selection.Addresses, err)
		}
	})
}

func TestCachedMissIsNotProof(t *testing.T) {
	inWorld(t, withUUIDs, defaults, func(w *world) {
		n := w.kill(w.add("node"))
		for _, want := range []error{instances.ErrAbsent, instances.ErrNoMatch} {
			if _, err := w.lookup(n); !errors.Is(err, want) {
				w.Errorf("got %v, want %v", err, want)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestDescribeWaitsForWhatANewNodeNeeds(t *testing.T) {
	for want, spoil := range map[string]func(*instances.Instance){
		"reports none":            func(in *instances.Instance) { in.NICs = nil },
		"tags are down":           func(in *instances.Instance) { in.Incomplete = "tags are down" },
		"identity cannot be read": func(in *instances.Instance) { in.ProviderID = providerid.ID{} },
	} {
		inWorld(t, withUUIDs, defaults, func(w *world) {
			n := w.unclaimed(w.add("node"))
			var whole instances.Instance
			w.must(w.fake.Update(n.Name, func(in *instances.Instance) { whole = *in; spoil(in) }))
			if _, err := w.inv.Describe(w.Context(), n); !errors.Is(err, instances.ErrInitializing) || !strings.Contains(err.Error(), want) {
				w.Errorf("got %v, want %q", err, want)
			}
			// "Not yet" must not be cached for the usual minute.
			w.fake.Put(whole)
			time.Sleep(4 * time.Second)
			_, err := w.inv.Describe(w.Context(), n)
			w.must(err)
		})
	}
}

func TestNewInventoryNamesTheFault(t *testing.T) {
	fake, bad := instancestest.NewFake(instances.Info{}), instances.Info{}
	bad.Addresses.Exclude = []string{"x"}
	for want, c := range map[string]struct {
		drivers []instances.Driver
		opts    instances.Options
	}{
		"at least one driver":  {},
		"driver 0 is nil":      {drivers: []instances.Driver{nil}},
		`are named "fake"`:     {drivers: []instances.Driver{fake, fake}},
		"(fake): Exclude[0]":   {drivers: []instances.Driver{instancestest.NewFake(bad)}},
		"MaxAge is negative: ": {[]instances.Driver{fake}, instances.Options{MaxAge: -1}},
	} {
		if _, err := instances.NewInventory(c.drivers, c.opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNameAloneClaimsNoVMThatCannotBeRunningTheKubelet(t *testing.T) {
	anyCase := instances.Info{Key: func(id providerid.ID) (string, error) { return strings.ToLower(id.Path()), nil }}
	for name, c := range map[string]struct {
		tainted bool
		spell   func(string) string
	}{
		"a new Node": {true, strings.ToLower},
		"the owner spells its providerID otherwise": {true, strings.ToUpper},
		"a Node that would only get its addresses":  {false, strings.ToLower},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, anyCase, defaults, func(w *world) {
				owner := w.add("vm")
				owner.Name, owner.ProviderID = "its-hostname", "fake://"+c.spell(owner.SystemUUID.String())
				w.put(owner)
				n := w.put(instances.Node{Name: "vm", Ready: true, Initializing: c.tainted})
				refused := func(want error, why string) {
					w.Helper()
					time.Sleep(time.Minute)
					if d, err := w.inv.Describe(w.Context(), n); !errors.Is(err, want) || !strings.Contains(err.Error(), why) {
						w.Errorf("got %s, %v; want a refusal with %q", d.Match, err, why)
					}
				}
				refused(instances.ErrInconclusive, `"its-hostname"`)

				w.notReady(owner)
				w.must(w.fake.StopVM("vm"))
				refused(instances.ErrInitializing, "stopped")

				w.must(w.fake.Update("vm", func(in *instances.Instance) { in.State = instances.Running }))
				time.Sleep(time.Minute)
				_, err := w.inv.Describe(w.Context(), n)
				w.must(err)
			})
		})
	}
}

func TestMissByNameIsNoProofOnceTheNodeHasAProviderID(t *testing.T) {
	inWorld(t, instances.Info{}, defaults, func(w *world) {
		w.fake.Put(vm("x", "named-unlike-its-node", 1))
		n := instances.Node{Name: "node"}
		if _, err := w.lookup(n); !errors.Is(err, instances.ErrNoMatch) {
			w.Fatal(err)
		}
		n.ProviderID = "fake://x"
		w.find(n)
	})
}

func TestNodesOwnAddressesAndNodeIPRankFirst(t *testing.T) {
	inWorld(t, withUUIDs, defaults, func(w *world) {
		n := w.add("node")
		w.must(w.fake.SetIPs(n.Name, ip(1), ip(2), ip(3)))
		n.Addresses = []netconfig.NodeAddress{{Role: netconfig.Internal, IP: ip(2)}}
		for want, nodeIPs := range map[netip.Addr][]netip.Addr{ip(2): nil, ip(3): {ip(3)}} {
			n.NodeIPs = nodeIPs
			if d, err := w.inv.Describe(w.Context(), n); err != nil || d.Selection.Addresses[0].IP != want {
				w.Errorf("got %v, %v; want %s first", d.Selection.Addresses, err, want)
			}
		}
	})
}
