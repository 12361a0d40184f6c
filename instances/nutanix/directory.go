package nutanix

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	prismCentral = "PRISM_CENTRAL"
	tableMaxAge  = time.Minute
)

type cluster struct {
	id, name, version string
	central           bool // it is Prism Central itself
	categories        categories
}

type category struct{ ExtID, Key, Value string }

// firstVersion passes over the bare "pc" that Prism Central can give as its own version.
func firstVersion(texts ...string) string {
	for _, text := range texts {
		if strings.ContainsAny(text, "0123456789") {
			return text
		}
	}
	return ""
}

// A table keeps one listing of the things that VMs refer to by ID.
type table[T any] struct {
	turn    *semaphore.Weighted
	expired atomic.Bool

	rows   map[string]T // never changed once read
	read   time.Time
	absent map[string]bool // IDs that a listing made after they were first seen did not have
}

func (t *table[T]) expire() { t.expired.Store(true) }

// get returns rows that are fresh, and that lack one of ids only if Prism's listing does.
func (t *table[T]) get(ctx context.Context, ids []string, read func(context.Context) (map[string]T, error)) (map[string]T, error) {
	if err := t.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer t.turn.Release(1)
	if t.expired.Swap(false) || time.Since(t.read) > tableMaxAge {
		t.rows, t.absent = nil, map[string]bool{}
	}
	isNew := func(id string) bool {
		_, have := t.rows[id]
		return id != "" && !have && !t.absent[id]
	}
	if t.rows != nil && !slices.ContainsFunc(ids, isNew) {
		return t.rows, nil
	}
	rows, err := read(ctx)
	if err != nil {
		return nil, err
	}
	t.rows, t.read = rows, time.Now()
	for _, id := range ids {
		if isNew(id) {
			t.absent[id] = true
		}
	}
	return rows, nil
}

// readFrom reads through the negotiated version of n, given as the start of a path, or else through v3.
// It tries once more if a route has gone.
func readFrom[T any](ctx context.Context, d *Driver, n namespace, v4 func(root string) (T, error), v3 func() (T, error)) (value T, err error) {
	for range 2 {
		v, negotiateErr := d.negotiate(ctx, n)
		switch {
		case negotiateErr != nil:
			return value, negotiateErr
		case v.IsZero():
			value, err = v3()
		default:
			value, err = v4(n.path(v, ""))
		}
		if !noRoute(err) {
			break
		}
		d.prober.Forget()
	}
	return value, err
}

func (d *Driver) readClusters(ctx context.Context) (map[string]cluster, error) {
	list, err := readFrom(ctx, d, clusterAPI, func(root string) ([]cluster, error) {
		all, err := v4List(ctx, d.client, root+"/config/clusters", "", unbounded, func(w v4Cluster) string { return w.ExtID })
		return convert(all, v4Cluster.cluster), err
	}, func() ([]cluster, error) {
		// v3 gives every cluster at once, with no offset, and its total can exceed them.
		p, err := v3Page[v3Entity](ctx, d.client, "cluster", "", 0, v3PageSize)
		return convert(p.items, v3Entity.cluster), err
	})
	rows := map[string]cluster{}
	for _, c := range list {
		rows[c.id] = c
	}
	if central := centrals(rows); len(central) == 1 {
		d.floor.observe(central[0].version)
		if d.prober.Observe(central[0].version) {
			d.sawV3.Store(false)
		}
	}
	return rows, err
}

func centrals(clusters map[string]cluster) []cluster {
	return slices.DeleteFunc(slices.Collect(maps.Values(clusters)), func(c cluster) bool { return !c.central })
}

func (d *Driver) readHosts(ctx context.Context) (map[string]string, error) {
	type host struct{ ExtID, HostName string }
	list, err := readFrom(ctx, d, clusterAPI, func(root string) ([]host, error) {
		return v4List(ctx, d.client, root+"/config/hosts", "", unbounded, func(h host) string { return h.ExtID })
	}, func() ([]host, error) {
		all, err := v3List(ctx, d.client, "host", "", unbounded, func(w v3Entity) string { return w.Metadata.UUID })
		return convert(all, func(w v3Entity) host { return host{w.Metadata.UUID, w.Status.Name} }), err
	})
	rows := map[string]string{}
	for _, h := range list {
		rows[strings.ToLower(h.ExtID)] = h.HostName
	}
	return rows, err
}

// readCategories reads the values of the topology keys only.
func (d *Driver) readCategories(ctx context.Context) (map[string]category, error) {
	keys := slices.DeleteFunc([]string{d.config.Categories.Region, d.config.Categories.Zone}, func(k string) bool { return k == "" })
	rows := map[string]category{}
	if len(keys) == 0 {
		return rows, nil
	}
	list, err := readFrom(ctx, d, prismAPI, func(root string) ([]category, error) {
		return v4List(ctx, d.client, root+"/config/categories", odataAnyOf("key", keys...), unbounded, func(c category) string { return c.ExtID })
	}, func() ([]category, error) {
		// This may have been a proxy's 404.
		d.prober.Forget()
		return nil, errors.New("the v4 prism API, which names them, is not served")
	})
	for _, c := range list {
		rows[strings.ToLower(c.ExtID)] = c
	}
	return rows, err
}
