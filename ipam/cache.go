package ipam

import (
	"maps"
	"reflect"
	"sync"
	"time"
)

// A Cache keeps one [Pool] for each store, for a controller that learns of its pools as it
// reconciles. A Pool that has not been asked for in a day is dropped.
//
// The zero value works. It is safe for concurrent use, and needs no closing.
type Cache struct {
	// Options are those of every Pool.
	Options Options

	mu    sync.Mutex
	pools map[cacheKey]cached
}

// maxIdle outlasts a controller's resync, since Reclaim may need two calls on one Pool.
const maxIdle = 24 * time.Hour

type cacheKey struct {
	cluster, name string
	kind          reflect.Type
}

type cached struct {
	pool  *Pool
	asked time.Time
}

// Pool returns the Pool for the first store that was given with this type, name and cluster.
//
// cluster tells apart stores that have one name, and may be "" if one client serves all. If clients
// are made from a Secret, give its name and resourceVersion, so that new credentials get a new Pool.
func (c *Cache) Pool(cluster string, store Store) *Pool {
	if store == nil {
		return NewPool(nil, c.Options)
	}
	key, now := cacheKey{cluster, store.Info().Name, reflect.TypeOf(store)}, time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.pools, func(_ cacheKey, e cached) bool { return now.Sub(e.asked) > maxIdle })
	if c.pools == nil {
		c.pools = map[cacheKey]cached{}
	}
	pool := c.pools[key].pool
	if pool == nil {
		pool = NewPool(store, c.Options)
	}
	c.pools[key] = cached{pool, now}
	return pool
}
