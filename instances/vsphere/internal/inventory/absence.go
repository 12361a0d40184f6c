package inventory

import (
	"context"
	"fmt"
	"slices"

	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/vsphere/internal/connect"
	"github.com/providerkit/providerkit/instances/vsphere/internal/translate"
	"github.com/providerkit/providerkit/providerid"
)

// A census is the name and UUID of every VM, or why they cannot all be known.
type census struct {
	byUUID map[providerid.UUID][]*translate.Entity
	err    error
}

func (r *Reader) takeCensus(ctx context.Context, c *vim25.Client) *census {
	tree, err := r.readAll(ctx, c, translate.IdentityProperties, nil)
	if err != nil {
		return &census{err: err}
	}
	for _, folder := range tree.All(translate.TypeFolder) {
		if len(folder.Denied) > 0 {
			return &census{err: fmt.Errorf("cannot rule out the VMs in %v: vCenter withholds its %q", folder.Ref, folder.Denied)}
		}
	}
	all := &census{byUUID: map[providerid.UUID][]*translate.Entity{}}
	for _, vm := range tree.All(translate.TypeVM) {
		if vm.UUID.IsZero() && vm.Name == "" {
			return &census{err: fmt.Errorf("cannot rule out %v: vCenter gives neither its name nor its UUID", vm.Ref)}
		}
		all.byUUID[vm.UUID] = append(all.byUUID[vm.UUID], vm)
	}
	return all
}

// Scan returns a FindNode that uses one census. If that fails, only the searches that need it do.
func (r *Reader) Scan(ctx context.Context) instances.FindFunc {
	var shared *census
	if err := r.conn.Do(ctx, func(s *connect.Session) error {
		shared = r.takeCensus(ctx, s.Client)
		return shared.err
	}); err != nil {
		shared = &census{err: err}
	}
	return func(ctx context.Context, q instances.Query) ([]instances.Instance, error) {
		return r.find(ctx, q, q.Ref == "", shared)
	}
}

// blindRoles are vCenter's View, Anonymous and NoAccess. An account has the first on
// every folder above something that it may see.
var blindRoles = []int32{-3, -4, -5}

// Sees reports whether the account has a role that lets it read what is in a folder or vApp.
func (r *Reader) Sees(ctx context.Context, folder string) (sees bool, err error) {
	var ref translate.Ref
	if !ref.FromString(folder) {
		return false, nil
	}
	spec := types.PropertyFilterSpec{
		ObjectSet: []types.ObjectSpec{{Obj: ref}},
		PropSet:   []types.PropertySpec{{Type: ref.Type, PathSet: []string{"effectiveRole"}}},
	}
	err = r.conn.Do(ctx, func(s *connect.Session) error {
		return connect.Retrieve(ctx, s.Client, []types.PropertyFilterSpec{spec}, func(content types.ObjectContent) {
			for _, p := range content.PropSet {
				roles, _ := p.Val.(types.ArrayOfInt)
				sees = slices.ContainsFunc(roles.Int, func(role int32) bool { return !slices.Contains(blindRoles, role) })
			}
		})
	})
	switch {
	case connect.HasFault[*types.ManagedObjectNotFound](err), connect.HasFault[*types.NoPermission](err):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("reading the account's role on %v: %w", ref, err)
	}
	return sees, nil
}
