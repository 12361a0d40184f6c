package providerid

import "slices"

// A Router maps IDs to values by scheme and scope. The zero value is empty and ready.
// Route may be called concurrently once the calls to Add are done.
type Router[T any] struct {
	routes map[string][]route[T]
}

type route[T any] struct {
	scope []string
	value T
}

// Add routes to value the IDs of a scheme whose path starts with the scope's segments.
// The segment "*" stands for any one, and no scope takes the whole scheme.
func (r *Router[T]) Add(value T, scheme string, scope ...string) {
	if r.routes == nil {
		r.routes = map[string][]route[T]{}
	}
	r.routes[scheme] = append(r.routes[scheme], route[T]{scope: slices.Clone(scope), value: value})
}

// Route returns every value that id is routed to, in the order added, or none for a foreign ID.
// There can be several: a vSphere ID, for one, does not say which vCenter holds the VM.
func (r *Router[T]) Route(id ID) []T {
	if id.IsZero() {
		return nil
	}
	var values []T
	for _, rt := range r.routes[id.Scheme()] {
		if len(rt.scope) == 0 || inScope(id.Segments(), rt.scope) {
			values = append(values, rt.value)
		}
	}
	return values
}

func inScope(segments, scope []string) bool {
	return len(segments) >= len(scope) && slices.EqualFunc(segments[:len(scope)], scope, func(have, want string) bool {
		return want == "*" || have == want
	})
}
