package nutanix

import (
	"maps"
	"sync"
	"time"
)

// nameLife is how long a VM's name is kept after it was last seen or asked for.
const nameLife = 24 * time.Hour

// lastNames remembers what each extId was called. A failover changes the extId and keeps the name,
// which is then all that a filter can find the VM by. The zero value is ready.
type lastNames struct {
	mu     sync.Mutex
	byID   map[string]lastName
	pruned time.Time
}

type lastName struct {
	name string
	used time.Time
}

func (l *lastNames) note(vms []vm) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if l.byID == nil {
		l.byID = map[string]lastName{}
	}
	if now.Sub(l.pruned) > nameLife {
		l.pruned = now
		maps.DeleteFunc(l.byID, func(_ string, n lastName) bool { return now.Sub(n.used) > nameLife })
	}
	for _, v := range vms {
		if v.extID != "" && v.name != "" {
			l.byID[v.extID] = lastName{v.name, now}
		}
	}
}

// of returns "" for a VM that has not been seen.
func (l *lastNames) of(extID string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	n, ok := l.byID[extID]
	if ok {
		l.byID[extID] = lastName{n.name, time.Now()}
	}
	return n.name
}
