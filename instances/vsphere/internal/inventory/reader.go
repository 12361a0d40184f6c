// Package inventory reads the VMs of one vCenter.
//
// A *vsphere.Driver converts to a *Reader, so a sibling package can share a driver's session and
// searches without any of this being exported to users.
package inventory

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/vsphere/internal/connect"
	"github.com/providerkit/providerkit/instances/vsphere/internal/translate"
)

// Options says what a [Reader] reads.
type Options struct {
	Info        instances.Info
	Datacenters []string
	Categories  translate.Categories
	Labels      map[string]string
}

// A Reader is safe for concurrent use.
type Reader struct {
	conn *connect.Conn
	opts Options
	tags *tagReader

	hasGap atomic.Bool // the last listing passed over a datacenter
}

// New returns a Reader. It does no I/O.
func New(conn *connect.Conn, opts Options) *Reader {
	return &Reader{conn: conn, opts: opts, tags: newTagReader(opts.Categories)}
}

// Conn returns the Reader's connection.
func (r *Reader) Conn() *connect.Conn { return r.conn }

// Options returns what the Reader was made with.
func (r *Reader) Options() Options { return r.opts }

// List returns the VMs of the configured datacenters that can be read, but for templates.
func (r *Reader) List(ctx context.Context) (list []instances.Instance, err error) {
	err = r.conn.Do(ctx, func(s *connect.Session) error {
		tree, err := r.readVisible(ctx, s.Client, translate.VMProperties, upward())
		if err != nil {
			return err
		}
		list, err = r.describe(ctx, s, tree, slices.DeleteFunc(tree.All(translate.TypeVM), isTemplate))
		return err
	})
	return list, err
}

func isTemplate(vm *translate.Entity) bool { return vm.Template }

// Count returns the number of VMs and templates in the configured datacenters.
func (r *Reader) Count(ctx context.Context) (n int, err error) {
	err = r.conn.Do(ctx, func(s *connect.Session) error {
		tree, err := r.readVisible(ctx, s.Client, nil, nil)
		n = len(tree.All(translate.TypeVM))
		return err
	})
	return n, err
}

// describe reads what else the VMs need, and returns an Instance for each, in the same order.
func (r *Reader) describe(ctx context.Context, s *connect.Session, tree translate.Tree, vms []*translate.Entity) ([]instances.Instance, error) {
	if err := readMetadata(ctx, s.Client, tree, vms); err != nil {
		return nil, err
	}
	// Devices are large, and matter only to a rule that names a network.
	if policy := r.opts.Info.Addresses; len(policy.Internal.Networks)+len(policy.External.Networks) > 0 {
		if err := readDevices(ctx, s.Client, tree, vms); err != nil {
			return nil, err
		}
	}
	places := r.tags.locate(ctx, s, tree, vms)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	list := make([]instances.Instance, len(vms))
	for i, vm := range vms {
		in, place := tree.Instance(vm), places[vm.Ref]
		in.Zone, in.Region, in.Labels = place.Zone, place.Region, r.opts.Labels
		in.Incomplete = cmp.Or(in.Incomplete, place.failure)
		list[i] = in
	}
	return list, nil
}
