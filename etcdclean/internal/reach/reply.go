package reach

import (
	"fmt"
	"strings"

	"github.com/providerkit/providerkit/etcdclean"
)

// ProbeKey is the key of the quorum read, as in etcdctl's own health check. It need not exist.
const ProbeKey = "health"

// Verify fails if a reply came from another member than m, as when a new machine has a dead one's address.
func Verify(m etcdclean.Member, replier uint64) error {
	if id := etcdclean.ID(replier); id != m.ID {
		return fmt.Errorf("member %s answers there", id)
	}
	return nil
}

// RemovalError marks the errors with which etcd says that it did not remove a member. It goes by
// their text, which is all that etcdctl passes on, and which clientv3 goes by too.
func RemovalError(err error) error {
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "etcdserver: member not found"):
		return fmt.Errorf("%w: %w", etcdclean.ErrMemberNotFound, err)
	case strings.Contains(err.Error(), "etcdserver: unhealthy cluster"),
		strings.Contains(err.Error(), "not enough started members"):
		return fmt.Errorf("%w: %w", etcdclean.ErrRejected, err)
	}
	return err
}
