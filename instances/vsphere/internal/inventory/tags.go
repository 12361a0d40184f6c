package inventory

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vapi/tags"
	"github.com/vmware/govmomi/vim25/mo"

	"github.com/providerkit/providerkit/instances/vsphere/internal/connect"
	"github.com/providerkit/providerkit/instances/vsphere/internal/translate"
)

const (
	// tagBatch is how many objects one request asks about.
	tagBatch = 1000
	// nameMaxAge is how long the name of a tag or category is trusted. What is attached is never cached.
	nameMaxAge = 30 * time.Second
	// maxNames bounds the names kept, where tags come and go.
	maxNames = 50_000
	// tagTimeout ends the reading of tags, unless half of the caller's time is less.
	tagTimeout = time.Minute
	// tagRest is how long a tag service that hung is left alone, so that lookups stay quick.
	tagRest = 30 * time.Second
)

// A tagReader finds the topology of VMs.
type tagReader struct {
	categories translate.Categories

	mu    sync.Mutex
	names map[string]named // by the ID of a tag or category
	hung  time.Time
}

type named struct {
	name       string
	categoryID string // of a tag; it never changes
	read       time.Time
}

// A place is a VM's topology, or why it has none.
type place struct {
	translate.Topology
	failure string
}

func newTagReader(c translate.Categories) *tagReader {
	return &tagReader{categories: c, names: map[string]named{}}
}

// locate tries the chain above each VM's host, then above its resource pool, then from the VM itself.
// It cannot fail: whether a VM exists does not depend on the tag service.
func (t *tagReader) locate(ctx context.Context, s *connect.Session, tree translate.Tree, vms []*translate.Entity) map[translate.Ref]place {
	if len(t.categories.Wanted()) == 0 {
		return nil
	}
	timeout := tagTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	places, attached := map[translate.Ref]place{}, map[translate.Ref][]translate.Tag{}
	failure := fmt.Sprintf("neither its host, its resource pool nor the VM has, on it or above it, a tag in each of the categories %q", t.categories.Wanted())
	left := slices.Clone(vms)
	for _, start := range []func(*translate.Entity) translate.Ref{
		func(vm *translate.Entity) translate.Ref { return vm.Host },
		func(vm *translate.Entity) translate.Ref { return vm.Pool },
		func(vm *translate.Entity) translate.Ref { return vm.Ref },
	} {
		var unread []mo.Reference
		for _, vm := range left {
			for _, e := range tree.Chain(start(vm)) {
				if _, ok := attached[e.Ref]; !ok {
					attached[e.Ref], unread = nil, append(unread, e.Ref)
				}
			}
		}
		err := t.read(bounded, s, unread, attached)
		if connect.HasStatus(err, http.StatusForbidden) {
			// The call needs a right to every object, and the account's may begin at the datacenters.
			err = t.read(bounded, s, withinDatacenters(tree, unread), attached)
		}
		// A later chain could give another zone, so it is no fallback for one that cannot be read.
		if err != nil {
			failure = "its tags cannot be read: " + err.Error()
			if bounded.Err() != nil && ctx.Err() == nil {
				t.mu.Lock()
				t.hung = time.Now()
				t.mu.Unlock()
			}
			break
		}
		left = slices.DeleteFunc(left, func(vm *translate.Entity) bool {
			topology, err := t.categories.Locate(tree.Chain(start(vm)), attached)
			if places[vm.Ref] = (place{Topology: topology}); err != nil {
				places[vm.Ref] = place{failure: err.Error()}
			}
			return !errors.Is(err, translate.ErrUntagged)
		})
	}
	for _, vm := range left {
		places[vm.Ref] = place{failure: failure}
	}
	return places
}

func withinDatacenters(tree translate.Tree, objects []mo.Reference) []mo.Reference {
	return slices.DeleteFunc(objects, func(o mo.Reference) bool {
		_, within := tree.Datacenter(o.Reference())
		return !within
	})
}

// read records the objects' tags of the wanted categories in attached.
func (t *tagReader) read(ctx context.Context, s *connect.Session, objects []mo.Reference, attached map[translate.Ref][]translate.Tag) error {
	for batch := range slices.Chunk(objects, tagBatch) {
		t.mu.Lock()
		resting := time.Since(t.hung) < tagRest
		t.mu.Unlock()
		if resting {
			return errors.New("the tag service did not answer in time a moment ago")
		}
		err := s.REST(ctx, func(c *rest.Client) error { return t.readBatch(ctx, tags.NewManager(c), batch, attached) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tagReader) readBatch(ctx context.Context, m *tags.Manager, batch []mo.Reference, attached map[translate.Ref][]translate.Tag) error {
	reply, err := m.ListAttachedTagsOnObjects(ctx, batch)
	if err != nil {
		return err
	}
	for _, object := range reply {
		if object.ObjectID == nil {
			continue
		}
		var found []translate.Tag
		for _, id := range object.TagIDs {
			tag, err := t.resolve(ctx, m, id)
			// A tag that the account may not read is not one that it was meant to.
			if err != nil && !connect.HasStatus(err, http.StatusForbidden) {
				return err
			}
			if tag.Name != "" {
				found = append(found, tag)
			}
		}
		attached[translate.Key(object.ObjectID.Reference())] = found
	}
	return nil
}

// resolve names a tag. One of another category has no Name, and is read only once.
func (t *tagReader) resolve(ctx context.Context, m *tags.Manager, id string) (translate.Tag, error) {
	readTag := func() (named, error) {
		tag, err := m.GetTag(ctx, id)
		if err != nil {
			return named{}, err
		}
		return named{name: tag.Name, categoryID: tag.CategoryID}, nil
	}
	tag, err := t.cached(id, time.Time{}, readTag)
	if err != nil {
		return translate.Tag{}, err
	}
	recent := time.Now().Add(-nameMaxAge)
	category, err := t.cached(tag.categoryID, recent, func() (named, error) {
		category, err := m.GetCategory(ctx, tag.categoryID)
		if err != nil {
			return named{}, err
		}
		return named{name: category.Name}, nil
	})
	if err != nil || !slices.Contains(t.categories.Wanted(), category.name) {
		return translate.Tag{}, err
	}
	tag, err = t.cached(id, recent, readTag)
	return translate.Tag{Category: category.name, Name: tag.name}, err
}

func (t *tagReader) cached(id string, notBefore time.Time, read func() (named, error)) (named, error) {
	// govmomi would take anything else for a name, and read every tag to find it.
	if !strings.HasPrefix(id, "urn:") {
		return named{}, fmt.Errorf("%.64q is not the ID of a tag or category", id)
	}
	t.mu.Lock()
	n, ok := t.names[id]
	t.mu.Unlock()
	if ok && !n.read.Before(notBefore) {
		return n, nil
	}
	n, err := read()
	if err == nil && n.name == "" {
		err = fmt.Errorf("%s has no name", id)
	}
	if err != nil {
		return named{}, err
	}
	n.read = time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.names) >= maxNames {
		clear(t.names)
	}
	t.names[id] = n
	return n, nil
}
