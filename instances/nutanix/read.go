package nutanix

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strings"

	"github.com/providerkit/providerkit/instances/driverkit"
)

// A vmAPI reads VMs through v3 or through one version of v4. A filter is in the API's own language.
type vmAPI interface {
	// get returns no VM only if Prism said that there is none.
	get(ctx context.Context, id string) ([]vm, error)
	named(ctx context.Context, name string) ([]vm, error)
	// list fails with errTooMany, after one page, if there are more than most.
	list(ctx context.Context, filter string, most int) ([]vm, error)
	count(ctx context.Context, filter string) (int, error)
}

const unbounded = math.MaxInt

var errTooMany = errors.New("too many to list")

// call sends r, decodes the reply as a W, and returns what check makes of that.
func call[W, T any](ctx context.Context, c *client, r request, check func(W) (T, error)) (value T, err error) {
	body, err := c.do(ctx, r)
	if err != nil {
		return value, err
	}
	var wire W
	if err = json.Unmarshal(body, &wire); err == nil {
		value, err = check(wire)
	}
	if err != nil {
		return value, fmt.Errorf("%s %s: the reply is not Prism's: %w", r.method, r.path, err)
	}
	return value, nil
}

func getVM[W interface{ vm() vm }](ctx context.Context, c *client, path, id string) ([]vm, error) {
	v, err := call(ctx, c, get(path+"/"+url.PathEscape(id)), func(w W) (v vm, err error) {
		if v = w.vm(); v.extID == "" {
			err = errors.New("it has no data.extId or metadata.uuid")
		}
		return v, err
	})
	switch {
	case noSuchVM(err, id):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return []vm{v}, nil
}

type page[T any] struct {
	items []T
	total int // of the whole listing
}

// newPage insists on a total, so that a proxy's "{}" is not an empty list.
func newPage[T any](items []T, total *int) (page[T], error) {
	if total == nil || *total < 0 {
		return page[T]{}, errors.New("its metadata has no total")
	}
	return page[T]{items: items, total: *total}, nil
}

// readPages reads until it has as many items as the latest page says there are.
func readPages[T any](most int, id func(T) string, fetch func(number, offset int) (page[T], error)) ([]T, error) {
	var all []T
	var guard driverkit.Pager
	for number := 0; ; number++ {
		p, err := fetch(number, len(all))
		if err == nil {
			err = guard.Page(strings.Join(convert(p.items, id), ","))
		}
		all = append(all, p.items...)
		switch {
		case err != nil:
			return nil, err
		case len(all) >= p.total:
			return all, nil
		case p.total > most:
			return nil, errTooMany
		case len(p.items) == 0:
			return nil, fmt.Errorf("the listing ended after %d of %d items", len(all), p.total)
		}
	}
}

func convert[A, B any](list []A, f func(A) B) []B {
	out := make([]B, len(list))
	for i, a := range list {
		out[i] = f(a)
	}
	return out
}
