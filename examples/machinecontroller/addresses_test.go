package main

import (
	"github.com/providerkit/providerkit/ipam"
)

func adoptedAddress(w *world) {
	pool := ipam.NewPool(w.store, ipam.Options{})
	first := subnet(w.worlds).Ranges[0].Gateway.Next()
	stranger := ipam.Owner{Name: "elsewhere/web"}
	for _, c := range []struct{ name, holder string }{{"unrecorded", ""}, {"recorded", w.namespace + "/recorded"}, {"disputed", stranger.Name}} {
		if c.holder != "" {
			_, err := pool.Adopt(w.Context(), ipam.Request{Owner: ipam.Owner{Name: c.holder}, Address: first}, nil)
			must(w.T, err)
		}
		node, err := w.vcenter.AddVM(c.name, first)
		must(w.T, err)
		spec := w.spec()
		spec.ProviderID = node.ProviderID
		w.add(c.name, spec)
		w.up(c.name)

		want := "lab/" + w.namespace + "/" + c.name
		if c.holder == stranger.Name {
			want = stranger.Name
			w.wantCondition(c.name, conditionAddress, isFalse, ipam.Reason(ipam.ErrAddressTaken), stranger.Name)
		}
		if held := w.held(); len(held) != 1 || held[0].Addr != first || held[0].Owner.Name != want {
			w.Fatalf("%s: the pool holds %v; want %s for %s", c.name, held, first, want)
		}
		if w.down(c.name); (len(w.held()) > 0) != (c.holder == stranger.Name) {
			w.Fatalf("%s is gone, and the pool holds %v", c.name, w.held())
		}
	}
	must(w.T, pool.Release(w.Context(), stranger))
}
