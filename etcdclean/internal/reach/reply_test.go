package reach

import (
	"context"
	"errors"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/providerkit/providerkit/etcdclean"
)

func TestOnlyEtcdsRefusalsCountAsCertain(t *testing.T) {
	for cause, want := range map[error]error{
		rpctypes.ErrMemberNotFound:         etcdclean.ErrMemberNotFound,
		rpctypes.ErrUnhealthy:              etcdclean.ErrRejected,
		rpctypes.ErrMemberNotEnoughStarted: etcdclean.ErrRejected,
		rpctypes.ErrTimeout:                nil,
		rpctypes.ErrStopped:                nil,
		context.DeadlineExceeded:           nil,
	} {
		got := RemovalError(cause)
		for _, certain := range []error{etcdclean.ErrMemberNotFound, etcdclean.ErrRejected} {
			if !errors.Is(got, cause) || errors.Is(got, certain) != errors.Is(want, certain) {
				t.Errorf("%v became %v", cause, got)
			}
		}
	}
}
