package ipam

import (
	"cmp"
	"maps"
	"reflect"
	"sync"
	"time"
)

// A Cache keeps one [Pool] for each store, for a controller that learns of its pools as it
// reconciles. The zero value works. It is safe for concurrent use, and needs no closing.
type Cache struct {
	// Options are those of every Pool.
	Options Options
	// Idle is how long a Pool is kept after it was last asked for, a day by default. Lower it to
	// free memory sooner, but not below the time between calls of Reclaim, which may need two.
	Idle time.Duration

	mu    sync.Mutex
	pools map[cacheKey]cached
}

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
	maps.DeleteFunc(c.pools, func(_ cacheKey, e cached) bool { return now.Sub(e.asked) > cmp.Or(c.Idle, 24*time.Hour) })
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
